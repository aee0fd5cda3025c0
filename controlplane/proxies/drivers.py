"""The kinds of proxy. A new one is a folder beside this file, and a line here."""

from collections.abc import Mapping

from controlplane.model.dialect import Dialect, ProxyKind
from controlplane.proxies.caddy.driver import CaddyDriver
from controlplane.proxies.driver import Driver
from controlplane.proxies.kong.driver import KongDriver

DRIVERS: Mapping[ProxyKind, Driver] = {
    "kong": KongDriver(),
    "caddy": CaddyDriver(),
}
ASSUMED = {kind: driver.assumed for kind, driver in DRIVERS.items()}


def driver_of(dialect: Dialect) -> Driver:
    return DRIVERS[dialect.proxy]
