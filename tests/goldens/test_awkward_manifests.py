"""Awkward values in any field of the goldens' manifests fail nothing of ours, and touch no other team.

That what is let through stays literal is shown on real proxies, in each one's test_awkward_text.py.
"""

import json
import random
import re

import pytest
import yaml

from controlplane.app.offline import build
from controlplane.cli.manifests import resource_of
from controlplane.model.dialect import Dialect
from controlplane.model.routes import Route
from controlplane.resources.base import Key
from controlplane.translate.core.options import Options
from tests.goldens.harness import CASES, FOLDER, PEMS
from tests.support.kong_entities import PIECES, ROUTERS
from tests.support.objects import backend, ingress

DIALECTS = [*(Dialect("kong", router, (3, 9)) for router in ROUTERS), Dialect("caddy")]
NUMBERS = (-1, 0, 1, 65536, 2**31, 2**63 - 1)
ROUNDS = 8
OTHER_TEAM = [resource_of(each, "other-team") for each in (*backend(), ingress(host="other-team.test"))]


def manifests_of(case):
    text = f"{(FOLDER / 'common.yaml').read_text()}\n---\n{case.read_text()}"
    text = re.sub(r"\$(CERT|CA|KEY|PUBLIC_KEY)\b", lambda found: json.dumps(PEMS[found[0]]), text)
    # A broken global plugin is meant to close everyone's routes.
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each and not is_global(each)]


def is_global(manifest):
    return "global" in manifest["metadata"].get("labels", ())


def spoiled(value, chance, share):
    if isinstance(value, dict):
        return {name: spoiled(each, chance, share) for name, each in value.items()}
    if isinstance(value, list):
        return [spoiled(each, chance, share) for each in value]
    if chance.random() > share or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return chance.choice(["", value, "/", "/~/"]) + "".join(chance.choices(PIECES, k=2))
    return chance.choice(NUMBERS)


def with_awkward_values(manifest, chance, share):
    fixed = {name: manifest[name] for name in ("apiVersion", "kind")}
    annotations = spoiled(manifest["metadata"].get("annotations", {}), chance, share)
    metadata = manifest["metadata"] | {"annotations": annotations}
    return spoiled(manifest, chance, share) | fixed | {"metadata": metadata}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_awkward_values_stay_with_their_object(case):
    chance, manifests = random.Random(case.stem), manifests_of(case)
    for dialect in DIALECTS:
        for share in (step / ROUNDS / 4 for step in range(ROUNDS)):
            resources = [resource_of(with_awkward_values(each, chance, share)) for each in manifests]
            built = build([*filter(None, resources), *OTHER_TEAM], Options(rewrite_uris=True), dialect)

            problems = [each.message for outcome in built.outcomes.values() for each in outcome.problems]
            assert not [each for each in problems if "Fleetgate failed" in each], (dialect, share)
            assert built.outcomes[Key("Ingress", "other-team", "web")].problems == ()
            series = built.all_series["default"]
            assert "other-team.a.80" in [
                each.service for each in series.entities() if isinstance(each, Route)
            ]
            assert json.loads(series.redacted()).keys() == json.loads(built.body()).keys()
