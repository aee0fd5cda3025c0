"""`fleetgate translate` and `fleetgate validate`, which need no cluster."""

import sys
from collections import Counter

import click
import orjson
import yaml

from controlplane.cli.offline_findings import findings_for_kic, findings_of
from controlplane.cli.offline_options import Offline, offline_options
from controlplane.model.fleets import DEFAULT_FLEET


@click.command()
@offline_options
@click.option("--fleet", default=DEFAULT_FLEET, help="NAMESPACE/NAME of a Gateway with a fleet of its own.")
@click.option("--show-secrets", is_flag=True, help="Print what comes from Secrets, rather than a mask.")
@click.option(
    "-o",
    "--output",
    type=click.Choice(["json", "yaml", "raw"], case_sensitive=False),
    default="json",
    show_default=True,
    help="With raw and --show-secrets, the very bytes that a proxy gets.",
)
def translate(offline: Offline, fleet: str, show_secrets: bool, output: str) -> None:
    """Print the config that a proxy would get. Problems go to standard error."""
    built = offline.build()
    if fleet not in built.all_series:
        raise click.UsageError(f"--fleet: {fleet!r} is not one of {', '.join(sorted(built.all_series))}.")
    for finding in findings_of(offline.manifests, built):
        click.echo(str(finding), err=True)
    body = built.body(fleet) if show_secrets else built.all_series[fleet].redacted()
    if output == "json":
        body = orjson.dumps(orjson.loads(body), option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    elif output == "yaml":
        body = yaml.dump(orjson.loads(body), Dumper=yaml.CSafeDumper, sort_keys=False, encoding="utf-8")
    click.echo(body, nl=False)


@click.command()
@offline_options
@click.option(
    "--for-kic", is_flag=True, help="Also list what would stop KIC 3.5, or what it would not serve."
)
@click.option("--allow-warnings", is_flag=True, help="Exit with 0 unless there are errors.")
@click.option(
    "-o",
    "--output",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    show_default=True,
)
def validate(offline: Offline, for_kic: bool, allow_warnings: bool, output: str) -> None:
    """List each problem in manifests. Exit with 1 if there are any, and with 2 if a file cannot be read."""
    built = offline.build()
    findings = findings_of(offline.manifests, built)
    if for_kic:
        findings = sorted({*findings, *findings_for_kic(offline.manifests, built, offline.dialect)})
    counts = Counter(finding.severity for finding in findings)
    if output == "json":
        rows = [
            {"file": each.file, **each.key._asdict(), "severity": each.severity, "cause": each.cause}
            for each in findings
        ]
        click.echo(orjson.dumps(rows, option=orjson.OPT_INDENT_2))
    else:
        for finding in findings:
            click.echo(str(finding))
        click.echo(
            f"{_count(counts['error'], 'error')} and {_count(counts['warning'], 'warning')} "
            f"in {_count(len(built.outcomes), 'object')} that Fleetgate would serve."
        )
    if not built.outcomes:
        click.echo(
            f"Nothing here is of the class {offline.options.ingress_class!r}, or of a Gateway of ours.",
            err=True,
        )
    if counts["error"] or (findings and not allow_warnings):
        sys.exit(1)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
