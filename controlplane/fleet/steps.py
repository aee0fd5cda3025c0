"""The first steps that proxies take towards a config. Those that make the same change share one plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

from controlplane.building.config import Config
from controlplane.model.dialect import Dialect
from controlplane.proxies.contents import Contents
from controlplane.proxies.drivers import driver_of
from controlplane.proxies.loading import FirstStep
from dataplane_client.client import ProxyClient


@dataclass(frozen=True)
class Plan:
    steps: Sequence[FirstStep] = ()  # One is enough. Each is for a proxy that refuses those before it.


# A plan lives for as long as some proxy's task keeps it.
_PLANS = WeakValueDictionary[tuple[Dialect, str | None, str], Plan]()


async def plan_for(
    client: ProxyClient, dialect: Dialect, held_hash: str | None, held: Contents | None, config: Config
) -> Plan:
    """`held` is None for a config that this replica does not have."""
    if config.contents is None or held_hash == config.version.hash:
        return Plan()
    change = dialect, held_hash, config.version.hash
    if (plan := _PLANS.get(change)) is None:
        held = held if held_hash else Contents()
        steps = await driver_of(dialect).first_steps(client, dialect, held, config.contents)
        plan = _PLANS.setdefault(change, Plan(steps))
    return plan
