"""`fleetgate completion`"""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print a script that completes commands, options, objects and pods.

    \b
    bash, zsh:  source <(fleetgate completion bash)
    fish:       fleetgate completion fish | source
    """
    completion = get_completion_class(shell)
    assert completion is not None
    click.echo(completion(ctx.find_root().command, {}, "fleetgate", "_FLEETGATE_COMPLETE").source())
