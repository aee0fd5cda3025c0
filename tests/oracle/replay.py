"""Puts a recorded estate through Fleetgate and real Kong, and lists where the answers are not KIC's."""

import json
import tempfile
from dataclasses import dataclass, replace

import click

from controlplane.cli.offline_options import offline_options
from tests.oracle.probes import Probe
from tests.oracle.recording import Answer


@dataclass(frozen=True)
class Difference:
    # `opened`: KIC refused the request, and it now reaches a backend. `answer`: any other change.
    # `scope`: the same answer, from a route that takes other requests with it than KIC's did.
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
    await bench.load(json.loads(built.body()))
    answers = await bench.ask_all(recording.probes, recording.manifests)
    return differences(recording.probes, dict(zip(recording.probes, answers, strict=True)))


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


def _is_refusal(status):
    """By a guard: 401 or 403, or the same in gRPC."""
    return status in (401, 403, 1016, 1007)
