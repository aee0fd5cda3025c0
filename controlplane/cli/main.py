"""The `fleetgate` command. A subcommand's module is imported only when it is used."""

import importlib
import os
from typing import Any

import click
from click.shell_completion import CompletionItem

# Read when gRPC is imported. Its own log is in neither of our formats, and only repeats its errors.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

PLUGIN_NAME = "kubectl fleetgate"

# Name: where its click command is, as `module:attribute` under controlplane.cli, and its summary.
COMMANDS = {
    "run": ("run_command:command", "Run the control plane."),
    "status": ("operator.status:command", "Show the leader, each proxy and the broken objects."),
    "wait": ("operator.wait:command", "Wait until every proxy serves an object."),
    "explain": ("operator.explain:command", "Say where a request goes, and why."),
    "config": ("operator.config:command", "Print the config that the proxies should hold."),
    "resync": ("operator.resync:command", "Push the config again."),
    "history": ("operator.history:history", "List the revisions, newest first."),
    "diff": ("operator.diff:command", "Show what changed, or what manifests would change."),
    "export": ("operator.export:command", "Print a revision as manifests."),
    "rollback": ("operator.history:rollback", "Serve an earlier revision, until `resume`."),
    "resume": ("operator.history:resume", "Serve the cluster's objects again."),
    "translate": ("offline:translate", "Print the config that manifests would give, with no cluster."),
    "validate": ("offline:validate", "List the problems in manifests, with no cluster."),
    "compare": ("compare:command", "Show which answers would change if Fleetgate took over from KIC."),
    "kong-plugin": ("kong_plugin:command", "Write the plugin that spares Kong its reloads."),
    "completion": ("operator.completion:command", "Print a script for shell completion."),
}


class Mistake(click.ClickException):
    """A usage error without the usage text, which in a pod's log would bury the one line that matters."""

    exit_code = 2


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, _, attribute = COMMANDS[cmd_name][0].partition(":")
        command: click.Command = getattr(importlib.import_module(f"controlplane.cli.{module}"), attribute)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [CompletionItem(name, help=summary) for name, (_, summary) in COMMANDS.items()]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [item for item in names if item.value.startswith(incomplete)] + options

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            raise Mistake(error.format_message()) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="fleetgate", message="fleetgate %(version)s")
def main() -> None:
    """A Kubernetes control plane for a fleet of DB-less Kong or Caddy proxies."""


def as_kubectl_plugin() -> None:
    """kubectl runs `kubectl-fleetgate` from PATH. Under this name a command always follows the kubeconfig."""
    main(prog_name=PLUGIN_NAME)
