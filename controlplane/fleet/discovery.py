"""Which proxies there are, from EndpointSlices or from a list of URLs. Pure."""

import ipaddress
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from yarl import URL

from controlplane.resources.core import Endpoint, EndpointSlice

ADDRESS_FAMILIES = ("IPv4", "IPv6")


class Found(NamedTuple):
    id: str
    name: str
    address: str
    url: str  # Empty for a proxy that only its beacon speaks for.
    ready: bool = True
    terminating: bool = False


def from_urls(urls: Sequence[str], pod_name: str = "") -> dict[str, Found]:
    """A lone proxy is named after the pod, if one is given."""
    found = {}
    for url in urls:
        parts = URL(url)
        address = _authority(parts.host or "", parts.port or 0)
        id_ = address + parts.path.rstrip("/")
        found[id_] = Found(id_, pod_name if pod_name and len(urls) == 1 else id_, address, url)
    return found


def shown(url: str) -> str:
    """Without a user or password."""
    return str(URL(url).with_user(None)) if "@" in url else url


def from_admin_slices(
    slices: Iterable[EndpointSlice], port_names: Sequence[str], scheme: str
) -> dict[str, Found]:
    """Readiness is no condition: a proxy is unready until it has config."""
    sightings = []
    for slice_ in slices:
        if port := admin_port(slice_, port_names):
            for host, endpoint in _endpoints(slice_):
                address = _authority(host, port)
                sightings.append(_found(endpoint, address, f"{scheme}://{address}"))
    return _merge(sightings)


def from_publish_slices(slices: Iterable[EndpointSlice], own_pod: str) -> dict[str, Found]:
    """The other sidecars' proxies. One that is terminating can be neither pushed to nor waited for."""
    pods = _merge(_found(endpoint, host, "") for slice_ in slices for host, endpoint in _endpoints(slice_))
    return {id_: pod for id_, pod in pods.items() if pod.name != own_pod and not pod.terminating}


def admin_port(slice_: EndpointSlice, port_names: Sequence[str]) -> int | None:
    """The API server takes any number for a slice's port."""
    ports = {port.name: port.port for port in slice_.ports if port.port and 0 < port.port < 2**16}
    return next((ports[name] for name in port_names if name in ports), None)


def are_loopback(urls: Sequence[str]) -> bool:
    return bool(urls) and all(_is_loopback(URL(url).host or "") for url in urls)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _endpoints(slice_: EndpointSlice) -> list[tuple[str, Endpoint]]:
    if slice_.address_type not in ADDRESS_FAMILIES:
        return []
    return [(endpoint.addresses[0], endpoint) for endpoint in slice_.endpoints if endpoint.addresses]


def _found(endpoint: Endpoint, address: str, url: str) -> Found:
    pod, conditions = endpoint.target_ref, endpoint.conditions
    return Found(
        id=(pod and pod.uid) or address,
        name=(pod and pod.name) or address,
        address=address,
        url=url,
        ready=conditions.ready is not False,
        terminating=bool(conditions.terminating),
    )


def _merge(sightings: Iterable[Found]) -> dict[str, Found]:
    """A pod is listed once for each address family, and twice while it moves between slices."""
    by_id = defaultdict(list)
    for sighting in sightings:
        by_id[sighting.id].append(sighting)
    pods = [
        # IPv4 first, since that is all that proxies listen on by default.
        min(same, key=lambda found: (found.address.count(":") > 1, found.address))._replace(
            ready=any(found.ready for found in same), terminating=any(found.terminating for found in same)
        )
        for _, same in sorted(by_id.items())
    ]
    # A terminating pod whose address a live one has taken is gone.
    taken = {pod.address for pod in pods if not pod.terminating}
    return {pod.id: pod for pod in pods if not (pod.terminating and pod.address in taken)}
