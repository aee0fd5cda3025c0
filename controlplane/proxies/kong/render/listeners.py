"""The one global instance of our own plugin, which holds what a port does before any route is known."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from controlplane.model.ids import entity_id
from controlplane.model.plugins import OWN_PLUGIN
from controlplane.model.tls import HttpsHost, Listener, rival_hostnames
from controlplane.proxies.kong.render.context import MASK, Item
from controlplane.proxies.kong.render.filters import Config


def listener_items(
    listeners: Iterable[Listener], hosts: Iterable[HttpsHost], *, by_socket: bool, redact: bool
) -> Iterator[Item]:
    """None unless it is needed, since it runs for every request. `by_socket` if a route names a port."""
    ports: defaultdict[int, Config] = defaultdict(dict)
    for port, hostnames in rival_hostnames(hosts).items():
        ports[port]["hostnames"] = hostnames
    for listener in listeners:
        if listener.client_authorities:
            # Not Kong's own CA entities, since it refuses a whole config for one that has expired.
            authorities = MASK if redact else "".join(listener.client_authorities)
            ports[listener.port]["clients"] = {
                "authorities": authorities,
                "optional": listener.client_optional,
            }
    if ports or by_socket:
        config = {"by_socket": by_socket, "ports": [{"port": port, **ports[port]} for port in sorted(ports)]}
        id_ = entity_id("plugins", f"{OWN_PLUGIN}~listeners")
        yield Item("plugins", {"id": id_, "name": OWN_PLUGIN, "config": {"listeners": config}})
