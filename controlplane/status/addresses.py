"""The addresses at which clients reach a fleet."""

import ipaddress
from collections.abc import Sequence

from controlplane.resources.base import Resource
from controlplane.resources.core import Service
from controlplane.status.conditions import Json


def addresses_of(service: Resource | None) -> list[str]:
    """Empty where the Service is absent or has none yet, which never withdraws an address."""
    if not isinstance(service, Service):
        return []
    if service.spec.type == "LoadBalancer":
        found = [each.ip or each.hostname for each in service.status.load_balancer.ingress]
    elif service.spec.type == "ExternalName":
        found = [service.spec.external_name]
    else:
        found = [ip for ip in service.spec.cluster_ips if ip != "None"]
    return sorted({*found, *service.spec.external_ips} - {""})


def for_ingress(addresses: Sequence[str]) -> list[Json]:
    return [{"ip" if _is_ip(address) else "hostname": address} for address in addresses]


def for_gateway(addresses: Sequence[str]) -> list[Json]:
    return [{"type": "IPAddress" if _is_ip(each) else "Hostname", "value": each} for each in addresses]


def _is_ip(address: str) -> bool:
    try:
        ipaddress.ip_address(address)
    except ValueError:
        return False
    return True
