"""`dcenode doctor`"""

import json
from dataclasses import asdict
from pathlib import Path

import click

from dcenode.node.config import defaults
from dcenode.node.config.printable import printable

_PATH = click.Path(path_type=Path)
_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command()
@click.option("--config", type=_PATH, metavar="FILE", help="The node's config.")
@click.option(
    "--data", type=_PATH, metavar="DIR", help=f"Its data folder.  [default: {defaults.DATA}]"
)
@click.option("--database", metavar="URL", help="Its PostgreSQL database, if it has one.")
@click.option(
    "--timeout",
    "timeout_s",
    type=click.FloatRange(0, 3600, min_open=True),
    default=5,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for each step of a peer's answer.",
)
@click.option("--strict", is_flag=True, help="Exit with status 1 on a warning too.")
@click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
def doctor(
    config: Path | None, timeout_s: float, strict: bool, as_json: bool, **options: object
) -> None:
    """Check the config, disk, database, model and peers.

    It changes nothing, and says how to mend what it finds. Run it as the node's user. The exit
    status is 1 if a check failed.
    """
    from dcenode.node.services.checkup import check_up

    findings = []
    for finding in check_up(config, timeout_s, **options):
        findings.append(finding)
        if not as_json:
            status = click.style(f"{finding.status:8}", fg=_COLOURS[finding.status])
            click.echo(f"{status} {finding.check:12} {printable(finding.message)}")
            if finding.remedy:
                click.echo(f"{'':21} {printable(finding.remedy)}")
    worst = max((finding.status for finding in findings), key=list(_COLOURS).index)
    if as_json:
        click.echo(json.dumps({"status": worst, "findings": list(map(asdict, findings))}, indent=2))
    if worst == "failed" or (strict and worst == "warning"):
        raise click.exceptions.Exit(1)
