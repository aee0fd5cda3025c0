"""The objects that every row is measured on, and the changes made to them."""

import ipaddress
import itertools
import uuid

from tests.support.sandbox import manifests as m

NAMESPACE = "default"
# Watched by the bare loop, and none of Fleetgate's business.
DECOY = "decoy"

_FIRST_POD = ipaddress.ip_address("10.8.0.0")
_edits = itertools.count()


def name(number):
    return f"app-{number:05}"


def host(number):
    return f"{name(number)}.example.test"


def route(number, backend=None):
    service = name(number if backend is None else backend)
    return m.httproute(name(number), service, hostnames=[host(number)], namespace=NAMESPACE)


def backend(number):
    return m.backend(name(number), *_pods(2 * number, 2 * number + 1), namespace=NAMESPACE)


def surroundings():
    return [
        m.gateway_class(),
        m.gateway(namespace=NAMESPACE),
        m.httproute(DECOY, DECOY, gateway="another", namespace=NAMESPACE),
        *m.backend(DECOY, *_pods(0, 1), namespace=NAMESPACE),
    ]


def edit(kind):
    """A merge patch that is unlike any before it, and the text by which a config shows it."""
    number = next(_edits)
    if kind == "HTTPRoute":
        hostname = f"edit-{number:05}.example.test"
        return {"spec": {"hostnames": [hostname]}}, hostname
    pods = _pods(500_000, 500_001 + number)
    return {"endpoints": pods}, pods[1]["addresses"][0]


def _pods(*numbers):
    return [
        m.endpoint(
            str(_FIRST_POD + number),
            targetRef={
                "kind": "Pod",
                "namespace": NAMESPACE,
                "name": f"app-5d9c7b6f4-{number:05}",
                "uid": str(uuid.UUID(int=number)),
            },
        )
        for number in numbers
    ]
