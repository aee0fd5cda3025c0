import json
import random
from dataclasses import replace
from types import SimpleNamespace

import pytest

from controlplane.model.origin import Sensitive
from controlplane.model.routes import Path
from controlplane.model.tls import CaCertificate, Certificate, Listener, Sni
from controlplane.proxies.caddy.render import renderer, table
from tests.support.caddy_entities import DIALECT, ORIGIN, PLUGIN, backend, render, route
from tests.support.sandbox import pki

ISSUED = [pki.issue(f"{number}.test") for number in range(2)]


def slot_and_entity(rng):
    """A fleet has one entity in each slot."""
    name, other = (f"n{rng.randrange(4)}" for _ in range(2))
    endpoints = [SimpleNamespace(address=f"10.0.0.{last}", port=80) for last in range(rng.randrange(3))]
    service, upstream = backend(
        name, *endpoints, protocol="https", ca_certificates=rng.choice([(), (other,)])
    )
    issued = rng.choice(ISSUED)
    if rng.random() < 0.7:
        host = rng.choice([None, "a.test", f"h{rng.randrange(30)}.test", f"*.w{rng.randrange(9)}.test"])
        path = Path(rng.choice(["exact", "prefix", "regex"]), f"/{rng.randrange(12)}")
        made = route(host, path, name, timeout_ms=rng.choice([None, 5]))
        return (host, path, rng.randrange(2)), made
    entity = rng.choice(
        [
            replace(service, upstream=other),
            upstream,
            Certificate(name, ORIGIN, issued.cert_pem, Sensitive(issued.key_pem)),
            CaCertificate(name, ORIGIN, issued.cert_pem),
            Sni(rng.choice(["*", "*.test", "a.test"]), name),
            Listener(rng.randint(8000, 8002), rng.choice(["http", "https"])),
            replace(PLUGIN, enabled=rng.random() < 0.05),
        ]
    )
    return (type(entity), entity.name), entity


@pytest.mark.parametrize("seed", range(4))
def test_any_history_gives_the_bytes_of_a_fresh_start(seed, monkeypatch):
    monkeypatch.setattr(table, "_MOST_IN_A_LIST", 3)
    rng, held, incremental = random.Random(seed), {}, renderer(DIALECT)
    for _ in range(40):
        changes = dict(slot_and_entity(rng) for _ in range(rng.choice([0, 1, 30])))
        dropped = rng.sample(list(held), len(held) // rng.choice([2, 10, 1000]))
        removed = [held.pop(slot) for slot in (*dropped, *changes) if slot in held]
        held |= changes
        incremental.update(removed, list(changes.values()))
        if rng.random() < 0.7:
            assert incremental.render() == render(rng.sample(list(held.values()), len(held)))
            json.loads(incremental.render().body)
    incremental.update(list(held.values()), [])
    assert incremental.render() == render([])
