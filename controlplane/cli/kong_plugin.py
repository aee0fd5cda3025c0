"""`fleetgate kong-plugin`"""

import textwrap
from pathlib import Path

import click
import yaml

from controlplane.proxies.kong import plugin_files


class _BlockDumper(yaml.SafeDumper):
    """Writes source as it is, so that it can be reviewed before it is applied."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)


_BlockDumper.add_representer(str, _BlockDumper.represent_text)


@click.command()
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--configmap", is_flag=True, help="Print it as a ConfigMap, with the charts' values in a comment."
)
@click.option("-n", "--namespace", help="The ConfigMap's namespace, which must be Kong's.")
@click.option(
    "--values",
    "chart",
    type=click.Choice(list(plugin_files.CHARTS)),
    help="Print the values with which this chart of Kong's loads that ConfigMap.",
)
def command(folder: Path | None, configmap: bool, namespace: str | None, chart: str | None) -> None:
    """Write the plugin with which Kong 3.9 takes changes without a reload, to DIR/kong/plugins/fleetgate.

    \b
    Then start Kong with:
      KONG_PLUGINS=bundled,fleetgate
      KONG_LUA_PACKAGE_PATH='DIR/?.lua;;'
    """
    if [folder is not None, configmap, chart is not None].count(True) != 1:
        raise click.UsageError("Give one of DIR, --configmap and --values.")
    if namespace and not configmap:
        raise click.UsageError("--namespace goes with --configmap.")
    if folder is not None:
        _write(folder)
    elif chart is not None:
        click.echo(_yaml(plugin_files.chart_values(chart)), nl=False)
    else:
        for each in plugin_files.CHARTS:
            values = textwrap.indent(_yaml(plugin_files.chart_values(each)), "#   ")
            click.echo(f"# Values for the chart kong/{each}:\n{values}", nl=False)
        click.echo(_yaml(plugin_files.config_map(namespace)), nl=False)


def _write(root: Path) -> None:
    try:
        folder = plugin_files.write(root)
    except OSError as error:
        raise click.ClickException(f"Cannot write {error.filename or root}: {error.strerror}.") from None
    click.echo(f"Wrote {folder}. Start Kong with:")
    click.echo(f"  KONG_PLUGINS=bundled,{plugin_files.NAME}")
    click.echo(f"  KONG_LUA_PACKAGE_PATH='{root.resolve()}/?.lua;;'")


def _yaml(document: object) -> str:
    return yaml.dump(document, Dumper=_BlockDumper, sort_keys=False, allow_unicode=True)
