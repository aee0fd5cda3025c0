"""Prints docs/reference/flags.md."""

from collections.abc import Iterator, Mapping
from itertools import groupby

from controlplane.app.settings.flags import FLAGS
from controlplane.app.settings.kic_flags import GATES, UNUSED_FLAGS, UNUSED_GATES, Unused
from controlplane.cli.markdown import code, table

INTRODUCTION = """\
# Flags of `fleetgate run`

<!-- Generated: python -m controlplane.cli.flags_page > docs/reference/flags.md -->

The flags, their variables and their defaults are Kong Ingress Controller's (KIC's). Those marked † are
Fleetgate's own.

| Form | Example |
|---|---|
| Variable. The flag wins over it | `--ingress-class` is `CONTROLLER_INGRESS_CLASS` |
| Switch | `--shadow`, `--update-status=false` |
| Duration | `500ms`, `1m30s` |
| List: commas or repeats. Quote an item that has a comma | `--watch-namespace a,b`, `'"Accept:a,b"'` |
| `--x` and `--x-file` | One or the other. A certificate or key in a file is read again when it changes |

`POD_NAME` and `POD_NAMESPACE` name the pod. `POD_IP`, if set, is where other replicas reach it.
A wrong flag or value ends the program with one sentence and exit code 2.
"""


def page() -> str:
    return "\n".join([INTRODUCTION, *_sections()])


def _sections() -> Iterator[str]:
    for section, flags in groupby(FLAGS.values(), lambda flag: flag.section):
        yield f"## {section}\n"
        yield table(
            ("Flag", "Value", "Default", "Meaning"),
            (
                (f"`--{it.name}`{' †' * it.ours}", code(it.syntax.metavar), code(it.default), it.help)
                for it in flags
            ),
        )
    yield "## Feature gates\n"
    yield table(("Gate", "Meaning"), ((code(name), meaning) for name, meaning in GATES.items()))
    yield "## Refused\n\nGoing on without these would change behaviour, so turning one on is an error.\n"
    yield _unused_table(refused=True)
    yield "## Accepted with a warning\n\nThese have no effect.\n"
    yield _unused_table(refused=False)


def _unused_table(refused: bool) -> str:
    unused: Mapping[str, Unused] = {f"`--{name}`": it for name, it in sorted(UNUSED_FLAGS.items())} | {
        f"Gate `{name}`": it for name, it in sorted(UNUSED_GATES.items())
    }
    rows = (
        (name, it.reason[0].upper() + it.reason[1:]) for name, it in unused.items() if it.refused == refused
    )
    return table(("Setting", "Why"), rows)


if __name__ == "__main__":
    print(page(), end="")
