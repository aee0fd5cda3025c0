"""`fleetgate run`, from the command line up to the point where it has settings and logs."""

import gc
import os
import sys

import click
import structlog

from controlplane.app import logs
from controlplane.app.settings.flags import FLAGS, BadSettings, read_settings
from controlplane.app.settings.kic_flags import UNUSED_FLAGS
from controlplane.app.settings.syntax import BOOLEAN, Syntax


def _option(name: str, syntax: Syntax, help: str = "") -> click.Option:
    # Values stay text here, so that flags and variables are read by the same code.
    if syntax is BOOLEAN:
        return click.Option(
            [f"--{name}"], multiple=True, is_flag=False, flag_value="true", metavar="[BOOL]", help=help,
            hidden=not help,
        )  # fmt: skip
    return click.Option([f"--{name}"], multiple=True, metavar=syntax.metavar, help=help, hidden=not help)


OPTIONS: list[click.Parameter] = [
    *(
        _option(name, flag.syntax, flag.help + (f"  [default: {flag.default}]" if flag.default else ""))
        for name, flag in FLAGS.items()
    ),
    *(_option(name, unused.syntax) for name, unused in UNUSED_FLAGS.items()),
]


@click.command(params=OPTIONS)
def command(**arguments: tuple[str, ...]) -> None:
    """Run the control plane.

    Each flag is also a variable: --foo-bar is CONTROLLER_FOO_BAR, and the flag wins.
    KIC's other flags are accepted with a warning, or refused if ignoring them would change behaviour.
    """
    try:
        settings, ignored = read_settings(
            {name.replace("_", "-"): values for name, values in arguments.items()}, os.environ
        )
    except BadSettings as error:
        raise click.UsageError(str(error)) from None

    logs.configure(settings.log_level, settings.log_format)
    for setting, reason in ignored:
        structlog.get_logger().warning("setting has no effect", setting=setting, reason=reason)

    gc.disable()  # Importing makes no garbage. The replica turns it on again once it has started.
    # Imported last, so that --help and a wrong flag do not wait for the Kubernetes client to load.
    from controlplane.app.replica import run

    sys.exit(run(settings))
