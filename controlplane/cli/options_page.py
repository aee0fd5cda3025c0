"""Prints docs/reference/options.md."""

import inspect

import click

from controlplane.app.settings.flags import FLAGS
from controlplane.cli.main import COMMANDS, main
from controlplane.cli.markdown import code, table
from controlplane.cli.operator.connection import with_server

INTRODUCTION = """\
# Options of the commands

<!-- Generated: python -m controlplane.cli.options_page > docs/reference/options.md -->

These are the options that `fleetgate COMMAND --help` lists. [Commands](commands.md) explains how each
command behaves, and `fleetgate run` has [a page of its own](flags.md).
"""
CONNECTING = """\
## Connection options

These say [how to reach Fleetgate](commands.md#reaching-fleetgate).
"""
# The options that every command which calls Fleetgate has.
_CONNECTION = click.command("connection")(with_server(lambda server: None))


def page() -> str:
    sections = (_section(name) for name in COMMANDS if name != "run")
    return "\n".join([INTRODUCTION, *sections, CONNECTING, _table(_options(_CONNECTION))])


def _section(name: str) -> str:
    command = main.get_command(click.Context(main), name)
    assert command
    usage = " ".join(["fleetgate", name, *command.collect_usage_pieces(click.Context(command))])
    summary = " ".join(inspect.cleandoc(command.help or "").partition("\n\n")[0].split())
    options = _options(command)
    connecting = options.keys() & _options(_CONNECTION).keys()
    of_run = {it for it in options.keys() - connecting if it.removeprefix("--") in FLAGS}
    if of_run:
        summary += " It takes the [flags of `fleetgate run`](flags.md) that decide what is served."
    if connecting:
        summary += " It takes the [connection options](#connection-options)."
    own = {it: option for it, option in options.items() if it not in connecting | of_run}
    return "\n".join([f"## {name}\n", f"`{usage}`\n", f"{summary}\n", *([_table(own)] if own else [])])


def _options(command: click.Command) -> dict[str, click.Option]:
    """By their long names."""
    options = (it for it in command.params if isinstance(it, click.Option) and not it.hidden)
    return {max(it.opts, key=len): it for it in options}


def _table(options: dict[str, click.Option]) -> str:
    context = click.Context(main)
    records = filter(None, (it.get_help_record(context) for it in options.values()))
    return table(
        ("Option", "Meaning"), ((code(form), " ".join(meaning.split())) for form, meaning in records)
    )


if __name__ == "__main__":
    print(page(), end="")
