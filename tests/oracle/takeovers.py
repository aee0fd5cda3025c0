"""Holds `fleetgate compare` to what real Kong answers, under KIC's config and under ours."""

import asyncio
import json
import re
import sys
from collections import Counter
from urllib.parse import parse_qsl, urlsplit

import click

from controlplane.app.comparison import Objects, Proxy, compare
from controlplane.app.offline import build
from controlplane.app.settings.translation import translation_options
from controlplane.cli.manifests import resource_of
from controlplane.cli.offline_options import settings_of
from controlplane.model.paths import decoded_path, normal_path
from controlplane.proxies.kong.answers import conditions as c
from controlplane.proxies.kong.answers.gateway import CONTENT_TYPE, DEFAULT_PORTS, GRPC, Gateway
from controlplane.proxies.kong.answers.reader import KongReader
from controlplane.release.takeover.verdict import services_at
from tests.oracle import furniture, ties
from tests.oracle.bench import Bench, Rejected
from tests.oracle.probes import Probe
from tests.oracle.recording import GRPC_REFUSAL, Recording
from tests.oracle.replay import differences
from tests.support.sandbox import namespace

MODES = {"default": (), "kic": ("--matching=kic",)}
# The gRPC status by which Kong gives each of its own.
GRPC_STATUSES = {401: (16,), 403: (7,), 404: (5,), 426: (1, 3), 500: (13,), 503: (14,)}
REFUSALS = (401, 403, GRPC_REFUSAL + 16, GRPC_REFUSAL + 7)
CLOSED = (404, 500, *(GRPC_REFUSAL + each for each in (5, 13, 14)))
FAULTS = ("model wrong", "not named", "let in", "held needlessly", "rejected")


class Model:
    """Our idea of a Kong that holds a config, asked what a real one was."""

    def __init__(self, held, router, resources):
        self._gateway = Gateway(held.config, router, services_at(resources))
        list(self._gateway.load())

    def answers(self, probe):
        path, _, query = probe.path.partition("?")
        scheme = "https" if probe.tls else "http"
        request = {
            c.SCHEME: scheme,
            c.PORT: DEFAULT_PORTS[scheme],
            c.HOST: probe.host,
            c.PATH: decoded_path(normal_path(path)),
            c.METHOD: probe.method,
            **{c.HEADERS + name.replace("-", "_"): value for name, value in probe.headers},
            **{c.QUERIES + name: value for name, value in parse_qsl(query)},
            **({c.SNI: probe.sni} if probe.sni else {}),
            **({CONTENT_TYPE: GRPC} if probe.grpc else {}),
        }
        return self._gateway.answers(request, self._gateway.http.candidates(request))

    def mistakes(self, answers):
        return [
            f"{probe}\n  Kong  {real}\n  model " + "; ".join(map(_described, self.answers(probe)))
            for probe, real in answers.items()
            if not any(_agrees(each, probe, real) for each in self.answers(probe))
        ]


def _described(answer):
    guards = ",".join(sorted(each.name for each in answer.guards))
    route = answer.route and answer.route.name
    return f"{answer} {answer.host.value}{answer.path.value} {guards} (route {route})"


def _agrees(answer, probe, real):
    if answer.route is None:
        return real.status in (404, GRPC_REFUSAL + 5)
    if real.route and answer.route.name != real.route:
        return False
    # The estates' guards: one that the key opens, and one that no address of the sandbox does.
    guards, status = {each.name for each in answer.guards}, answer.status
    if "key-auth" in guards and ("apikey", furniture.API_KEY) not in probe.headers:
        status = 401
    elif "ip-restriction" in guards:
        status = 403
    if status:
        location = answer.location.value if answer.location and status == answer.status else None
        if real.status > GRPC_REFUSAL:
            return real.status - GRPC_REFUSAL in GRPC_STATUSES.get(status, (2,))
        # The model knows a path only as the router sees it, with single slashes.
        return (real.status, real.location and re.sub("(?<!:)//", "/", real.location)) == (status, location)
    if real.status == 502:  # The estates' backends speak no TLS.
        return answer.backend.tls.is_used
    if not real.backend:
        return not answer.backend.shares and real.status in (503, GRPC_REFUSAL + 14)
    return (
        f"Service {real.backend} " in str(answer.backend)
        and real.path.partition("?")[0] == answer.path.value.partition("?")[0]
        and (answer.host.value in (real.host, "the endpoint's address") or real.host is None)
    )


def held_config(recording):
    return KongReader().load(json.dumps(recording.config).encode())


def objects_of(recording, mode="default"):
    flags = (flag.removeprefix("--").partition("=") for flag in (*recording.flags, *MODES[mode]))
    options = translation_options(settings_of({name: (value,) for name, _, value in flags}))
    return Objects.of_manifests(filter(None, map(resource_of, recording.manifests)), options)


def mistakes_about_kic(recording):
    model = Model(held_config(recording), recording.router, objects_of(recording).resources)
    return model.mistakes({probe: answers[0] for probe, answers in recording.probes.items()})


async def check(bench, recording, mode):
    """Returns counts, and each fault with its kind."""
    objects = objects_of(recording, mode)
    built = build(objects.resources, objects.options, bench.dialect)
    verdict = compare(Proxy("KIC", bench.dialect, held_config(recording)), objects, built)
    try:
        await bench.load(json.loads(built.body()))
    except Rejected as error:
        return Counter(), [("rejected", error.args[0]["message"])]
    got = dict(zip(recording.probes, await bench.ask_all(recording.probes, recording.manifests), strict=True))
    ours = Model(KongReader().load(built.body()), bench.router, objects.resources)
    faults = [("model wrong", each) for each in ours.mistakes(got)]

    changed = [each for each in differences(recording.probes, got) if each.kind != "scope"]
    named = {str(key) for finding in verdict.findings for key in finding.change.objects}
    owners = set()
    for each in changed:
        # Of the objects that chance may have picked, one is enough.
        for choices in ({answer.owner for answer in each.expected}, {each.got.owner}):
            if choices := choices - {None}:
                owners.add(min(choices))
                faults += [("not named", f"{min(choices)} in {each}")] * choices.isdisjoint(named)
    opened = [each for each in changed if each.kind == "opened"]
    by_kics_too = 0
    if opened and not verdict.holds:
        # Some ties go by the order of a Lua table, which is not this Kong's as it was the recorded one's.
        await bench.load(recording.config)
        again = await bench.ask_all([each.probe for each in opened], recording.manifests)
        opened = [
            each for each, answer in zip(opened, again, strict=True) if answer.outcome != each.got.outcome
        ]
        by_kics_too = len(again) - len(opened)
        faults += (("let in", str(each)) for each in opened)
    is_doubted = mode == "kic" and verdict.holds and not opened
    needed = await _is_hold_borne_out(bench, recording, verdict) if is_doubted else True
    if needed is False:
        faults.append(("held needlessly", "; ".join(map(str, [*verdict.losses, *verdict.holding][:2]))))
    counts = {
        "estates": 1,
        "probes": len(got),
        "answers changed": len(changed),
        "objects changed": len(owners),
        "requests opened": len(opened),
        "let in by KIC's own config on this Kong": by_kics_too,
        "held": verdict.holds,
        "held for a loss alone": bool(verdict.losses and not verdict.holding),
        "held for ties alone": verdict.holds
        and not verdict.losses
        and all("chance" in each.change.now for each in verdict.holding),
        "held for an example that cannot be sent": needed is None,
        "same": not (verdict.holds or verdict.findings),
    }
    return +Counter(counts), faults


async def _is_hold_borne_out(bench, recording, verdict):
    """No probe was opened, so real Kong is asked the examples that `compare` gives for its hold."""
    lost = {each.object for each in verdict.losses}
    reasons = (each.change for each in verdict.findings if each.cure or each.change.source in lost)
    probes = list({probe_of(each.request) for each in reasons if each.request})
    # The bench makes gRPC calls by POST alone.
    if probes and not (probes := [each for each in probes if each.method == "POST" or not each.grpc]):
        return None
    then = await bench.ask_all(probes, recording.manifests)
    await bench.load(recording.config)
    now = dict(zip(probes, await bench.ask_all(probes, recording.manifests), strict=True))
    others = await ties.other_answers(bench, recording.config, now, recording.manifests)
    return any(
        before.status != after.status
        and (
            (lost and after.status in CLOSED)
            or (not before.backend and (after.backend or after.status in REFUSALS))
        )
        for probe, after in zip(probes, then, strict=True)
        for before in (now[probe], *others.get(probe, ()))
    )


def probe_of(example):
    url = urlsplit(example.url)
    headers = dict(each.split(": ", 1) for each in example.headers)
    is_grpc, is_tls = headers.pop("content-type", "") == GRPC, url.scheme == "https"
    path = url.path + f"?{url.query}" * bool(url.query)
    sni = (example.server_name or url.hostname) if is_tls else None
    return Probe(url.netloc, path, example.method, tuple(headers.items()), is_tls, sni, is_grpc)


async def check_all(router, paths, modes, report):
    counts = {mode: Counter() for mode in ("KIC's config", *modes)}
    async with Bench(router) as bench:
        for recording in map(Recording.read, paths):
            if recording.rejected:
                continue
            about_kic = [("model wrong", each) for each in mistakes_about_kic(recording)]
            results = {"KIC's config": (Counter(estates=1, probes=len(recording.probes)), about_kic)}
            results |= {mode: await check(bench, recording, mode) for mode in modes}
            for mode, (found, faults) in results.items():
                counts[mode] += found + Counter(kind for kind, _ in faults)
                for kind, text in faults:
                    report(f"{router}/{recording.name}, {mode}: {kind}: {text}")
    return counts


def run(folder, seeds, routers, modes, quiet):
    """Exits with 1 if there is a fault."""
    namespace.enter()
    faults = 0
    for router in routers:
        if not (paths := [path for seed in seeds for path in (folder / router).glob(f"seed-{seed:03}.json")]):
            raise click.UsageError(f"{folder / router} has none of these recordings.")
        report = (lambda _: None) if quiet else (lambda line: print(line, flush=True))
        for mode, counts in asyncio.run(check_all(router, paths, modes, report)).items():
            faults += sum(counts[kind] for kind in FAULTS)
            print(f"{router}, {mode}:", ", ".join(f"{name} {n}" for name, n in counts.items()), flush=True)
    sys.exit(bool(faults))
