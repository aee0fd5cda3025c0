"""Manifests in; Kong's config and each object's status out.

`cases/NAME.yaml` is read on top of `common.yaml`, and gives `cases/NAME.golden.yaml`. A first line such as
`# translate: --dialect kong-traditional --feature-gates=RewriteURIs=true` passes options of
`fleetgate translate`. `$CERT`, `$KEY`, `$CA` and `$PUBLIC_KEY` stand for fixed PEM texts, in and out.
To stay readable a golden shows priorities as ranks, of which 1 wins, and leaves out the beacon. It leaves
out ids and the k8s- tags too, unless the case has a line `# keep: ids`.
"""

import datetime
import json
import re
import shlex
import tempfile
from pathlib import Path

import click
import yaml
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from controlplane.cli.manifests import read_manifests
from controlplane.cli.offline_options import offline_options
from controlplane.translate.core.reports import ClassReport, GatewayReport, PolicyReport, RouteReport

FOLDER = Path(__file__).parent
CASES = sorted(path for path in FOLDER.glob("cases/*.yaml") if not path.name.endswith(".golden.yaml"))


def _pems():
    """Ed25519 signatures have no randomness, so these are the same in every run."""
    key = Ed25519PrivateKey.from_private_bytes(bytes(32))
    name = x509.Name.from_rfc4514_string("CN=golden.test")
    start, end = datetime.datetime(2020, 1, 1), datetime.datetime(2120, 1, 1)

    def certificate(ca):
        builder = x509.CertificateBuilder(name, name, key.public_key(), 1, start, end)
        return builder.add_extension(x509.BasicConstraints(ca, None), True).sign(key, None)

    return {
        "$CERT": certificate(ca=False).public_bytes(Encoding.PEM).decode(),
        "$CA": certificate(ca=True).public_bytes(Encoding.PEM).decode(),
        "$KEY": key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode(),
        "$PUBLIC_KEY": key.public_key()
        .public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        .decode(),
    }


PEMS = _pems()


def golden_path(case):
    return case.with_suffix(".golden.yaml")


def golden_text(case):
    text = case.read_text()
    offline = read_case(text)
    built = offline.build()
    golden = {}
    for fleet in sorted(built.all_series):
        body = built.body(fleet).decode()
        for placeholder, pem in PEMS.items():
            body = body.replace(json.dumps(pem), json.dumps(placeholder))
        config = json.loads(body)
        if offline.dialect.proxy == "kong":
            config = _readable(config, keep_ids="# keep: ids" in text)
        golden["config" if fleet == "default" else f"config of {fleet}"] = config
    golden["status"] = {str(key): _status(outcome) for key, outcome in built.outcomes.items()}
    return yaml.dump(golden, Dumper=yaml.CSafeDumper, sort_keys=False, width=1000)


def read_case(text):
    options = re.search(r"^# translate:(.*)", text, re.MULTILINE)
    for placeholder, pem in PEMS.items():
        text = re.sub(re.escape(placeholder) + r"\b", lambda _, pem=pem: json.dumps(pem), text)
    read = []
    command = click.command("golden")(offline_options(lambda offline: read.append(offline)))
    with tempfile.NamedTemporaryFile("w") as file:
        print(text, file=file, flush=True)
        command.main(["-f", file.name, *shlex.split(options[1] if options else "")], standalone_mode=False)
    for key, resource in read_manifests([str(FOLDER / "common.yaml")]).resources.items():
        read[0].manifests.resources.setdefault(key, resource)
    return read[0]


def _readable(config, keep_ids):
    lists = {
        kind: [each for each in entities if not each.get("name", "").startswith("fleetgate-beacon")]
        for kind, entities in sorted(config.items())
        if isinstance(entities, list)
    }
    for field in ("priority", "regex_priority"):
        ranked = sorted({route[field] for route in lists.get("routes", ()) if field in route})
        for route in lists.get("routes", ()):
            if field in route:
                route[field] = f"rank {len(ranked) - ranked.index(route[field])}"
    if not keep_ids:
        names = {
            each["id"]: _name_of(each) for entities in lists.values() for each in entities if "id" in each
        }
        lists = {kind: [_without_ids(each, names) for each in entities] for kind, entities in lists.items()}
    return {kind: sorted(entities, key=_label) for kind, entities in lists.items() if entities}


def _label(entity):
    return entity.get("name", ""), json.dumps(entity)


def _name_of(entity):
    tagged = (tag.removeprefix("k8s-name:") for tag in entity.get("tags", ()) if tag.startswith("k8s-name:"))
    return (
        entity.get("name") or entity.get("username") or entity.get("custom_id") or next(tagged, entity["id"])
    )


def _without_ids(entity, names):
    def named(value):
        if isinstance(value, list):
            return [named(item) for item in value]
        if isinstance(value, dict) and value.keys() == {"id"}:
            return named(value["id"])
        return names.get(value, value) if isinstance(value, str) else value

    tags = [tag for tag in entity.get("tags", ()) if not tag.startswith("k8s-")]
    fields = {field: named(value) for field, value in entity.items() if field not in ("id", "tags")}
    return fields | ({"tags": tags} if tags else {})


def _status(outcome):
    """What is said of the object once every proxy holds the config."""
    lines = [f"{problem.effect.value}: {problem.message}" for problem in outcome.problems]
    report = outcome.report
    if isinstance(report, GatewayReport | ClassReport):
        lines += _conditions("", report.conditions)
    if isinstance(report, GatewayReport):
        for listener in report.listeners:
            lines += _conditions(f"listener {listener.name}: ", listener.conditions)
    if isinstance(report, RouteReport | PolicyReport):
        for parent in report.parents if isinstance(report, RouteReport) else report.ancestors:
            lines += _conditions(f"{json.loads(parent.reference)['name']}: ", parent.conditions)
    served = bool(outcome.placements) and not outcome.faults
    return {"served as written": served, **({"says": lines} if lines else {})}


def _conditions(place, conditions):
    return [
        f"{place}{each.type}={each.status} {each.reason}"
        + ("" if each.status else f" {each.message}".rstrip())
        for each in conditions
    ]
