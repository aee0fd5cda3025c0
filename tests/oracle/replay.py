"""Puts a recorded estate through Fleetgate and real Kong, and lists where the answers are not KIC's."""

import json
import tempfile
from dataclasses import dataclass, replace

import click

from controlplane.cli.offline_options import offline_options
from tests.oracle import estates, ties
from tests.oracle.probes import Probe
from tests.oracle.recording import Answer


@dataclass(frozen=True)
class Difference:
    # `opened`: KIC refused the request, and it now reaches a backend. `answer`: any other change.
    # `scope`: the same answer, from a route that takes other requests with it than KIC's did.
    # `tie`: one of the answers that KIC could have given, but not the one to choose.
    kind: str
    probe: Probe
    expected: list
    got: Answer

    def __str__(self):
        lines = [f"{self.kind}: {self.probe}", *(f"  KIC  {each}" for each in self.expected)]
        return "\n".join([*lines, f"  ours {self.got}"])


def translate(manifests, flags, dialect):
    """What `fleetgate translate` builds from these flags, but for the dialect of a running Kong."""
    read = []
    command = click.command("replay")(offline_options(lambda offline: read.append(offline)))
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        print(json.dumps(manifests), file=file, flush=True)
        command.main(["-f", file.name, *flags], standalone_mode=False)
    return replace(read[0], dialect=dialect).build()


async def replay(bench, recording, flags=()):
    built = translate(recording.manifests, [*recording.flags, *flags], bench.dialect)
    config = json.loads(built.body())
    await bench.load(config)
    answers = await bench.ask_all(recording.probes, recording.manifests)
    got = dict(zip(recording.probes, answers, strict=True))
    found = differences(recording.probes, got)
    if "--matching=kic" in flags:
        found += badly_settled(recording, got, {route["name"] for route in config["routes"]})
    return found


def differences(expected, got):
    found = []
    # Names may differ, so long as each of KIC's routes has one counterpart, which is no other's.
    ours_for, theirs_for = {}, {}
    for probe, acceptable in expected.items():
        answer, kind = got[probe], None
        if answer.outcome not in [each.outcome for each in acceptable]:
            was_refused = all(not each.backend and _is_refusal(each.status) for each in acceptable)
            kind = "opened" if answer.backend and was_refused else "answer"
        elif len(acceptable) == 1 and (theirs := acceptable[0].route) and answer.route:
            pair = theirs_for.setdefault(answer.route, theirs), ours_for.setdefault(theirs, answer.route)
            kind = None if pair == (theirs, answer.route) else "scope"
        if kind:
            found.append(Difference(kind, probe, acceptable, answer))
    return found


def badly_settled(recording, got, served):
    """Ties that a config can settle, and that ours does not settle as docs/reference/kic.md says."""
    config, router = recording.config, recording.router
    guarded, overflowing, headers = (
        ties.guarded(config),
        ties.overflowing(config),
        ties.unordered_headers(config),
    )
    ages = {
        "{kind} {metadata[namespace]}/{metadata[name]}".format_map(each): each["metadata"][
            "creationTimestamp"
        ]
        for each in estates.routing(recording.manifests)
    }
    for probe, (own, *others) in recording.probes.items():
        answer, tied = got[probe], {each.route: each.owner for each in (own, *others)}
        if not others or answer.route not in tied:
            continue
        if router == "traditional":
            ranks = {route: (route not in guarded, ages[owner]) for route, owner in tied.items()}
            is_open_to_chance = len(headers.intersection(dict(probe.headers))) > 1
            is_right = is_open_to_chance or ranks[answer.route] == min(ranks.values())
        else:
            is_open_to_chance = router == "traditional_compatible" and not tied.keys().isdisjoint(overflowing)
            gave_way = own.route not in guarded and (answer.route in guarded or own.route not in served)
            is_right = is_open_to_chance or gave_way or answer.route == own.route
        if not is_right:
            yield Difference("tie", probe, [own, *others], answer)


def _is_refusal(status):
    """By a guard: 401 or 403, or the same in gRPC."""
    return status in (401, 403, 1016, 1007)
