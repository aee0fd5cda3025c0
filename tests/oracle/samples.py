"""The committed recordings. A file is one estate on every router, less what `furniture` makes."""

import copy
import json
from dataclasses import astuple
from pathlib import Path

from tests.oracle import estates, furniture
from tests.oracle.bench import ROUTERS
from tests.oracle.probes import Probe
from tests.oracle.recording import Answer, Recording

FOLDER = Path(__file__).parent / "sample"
NAMES = sorted(path.stem for path in FOLDER.glob("*.json"))
# KIC makes one config for both traditional routers.
_CONFIGS = {router: f"{router.partition('_')[0]} config" for router in ROUTERS}


def read(name, router):
    stored = json.loads((FOLDER / f"{name}.json").read_bytes())
    manifests = copy.deepcopy(furniture.furniture())
    for each in manifests:
        each["metadata"]["uid"] = stored["uids"][_place(each)]
    probes = {
        Probe(host, path, method, tuple(map(tuple, headers)), *rest): [Answer(*each) for each in answers]
        for (host, path, method, headers, *rest), answers in zip(
            stored["probes"], stored[router], strict=True
        )
    }
    pair = furniture.key_pair()
    config = _with_key_pair(stored[_CONFIGS[router]], pair["tls.crt"].strip(), pair["tls.key"].strip())
    return Recording(name, router, list(furniture.FLAGS), [*manifests, *stored["objects"]], probes, config)


def write(folder, name):
    """From the whole recordings in `folder`."""
    recordings = [Recording.read(folder / router / f"{name}.json") for router in ROUTERS]
    first = recordings[0]
    routing = estates.routing(first.manifests)
    stored = {
        "uids": {_place(each): each["metadata"]["uid"] for each in first.manifests if each not in routing},
        "objects": routing,
        "probes": list(map(astuple, first.probes)),
    }
    for recording in recordings:
        assert recording.manifests == first.manifests, "record all routers in one run"
        stored[recording.router] = [list(map(astuple, each)) for each in recording.probes.values()]
        stored[_CONFIGS[recording.router]] = _with_key_pair(recording.config, "", "")
    lines = (f"{json.dumps(key)}:{json.dumps(value, separators=(',', ':'))}" for key, value in stored.items())
    (FOLDER / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _place(manifest):
    return "/".join(
        (manifest["kind"], manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"])
    )


def _with_key_pair(config, certificate, key):
    return config | {
        "certificates": [each | {"cert": certificate, "key": key} for each in config["certificates"]]
    }
