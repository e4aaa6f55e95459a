"""`dcenode serve`"""

import re
from pathlib import Path

import click

from dcenode.node.config import defaults
from dcenode.node.config.roles import Role

_PATH = click.Path(path_type=Path)


def _without_password(_context: click.Context, _option: object, url: str | None) -> str | None:
    if url and re.search(r"://[^@]*:.*@|[?&]\w*password=", url):
        raise click.BadParameter(
            "other users can read a command line; give the password in the config file, "
            "in DCENODE_DATABASE or in ~/.pgpass"
        )
    return url


@click.command()
@click.option("--config", type=_PATH, metavar="FILE", help="A TOML file; options override it.")
@click.option(
    "--data", type=_PATH, metavar="DIR", help=f"Files and queue.  [default: {defaults.DATA}]"
)
@click.option("--port", type=int, help=f"0 picks a free one.  [default: {defaults.PORT}]")
@click.option("--ae-title", metavar="AE", help=f"The node's own.  [default: {defaults.AE_TITLE}]")
@click.option(
    "--destination",
    "destinations",
    multiple=True,
    metavar="AE@HOST:PORT",
    help="Where results go, or a DICOMweb URL; may be repeated. Without one they are only kept.",
)
@click.option(
    "--model", type=_PATH, metavar="FILE", help="From `dcenode train`; adds a probability."
)
@click.option(
    "--settle",
    "settle_s",
    type=float,
    metavar="SECONDS",
    help="How long a study's images must be quiet, unless their headers declare the number of "
    f"phases.  [default: {defaults.SETTLE_S}]",
)
@click.option("--host", metavar="ADDRESS", help="To listen on; other than loopback needs --peer.")
@click.option(
    "--peer", "peers", multiple=True, metavar="AE@ADDRESS", help="Who may send; may be repeated."
)
@click.option(
    "--role",
    "roles",
    multiple=True,
    type=click.Choice([role.value for role in Role]),
    help="What this process does; may be repeated.  [default: all three]",
)
@click.option(
    "--database",
    metavar="URL",
    callback=_without_password,
    help="postgresql://USER@HOST/NAME, for several hosts.  [default: SQLite in the data folder]",
)
def serve(config: Path | None, **options: object) -> None:
    """Run the DICOM node: receive studies, assess their lesions, send reports."""
    from dcenode.node.services.stopping import StopSignal

    stop = StopSignal()

    from dcenode.node.config.logs import configure_logs
    from dcenode.node.config.settings import load_settings

    settings = load_settings(config, **options)

    from dcenode.node.services.node import run_node

    def announce(address: str | None) -> None:
        roles = " and ".join(role for role in Role if role in settings.roles)
        ready = f"Listening on {address} as {settings.ae_title}" if address else f"Ready to {roles}"
        line = f"{ready}. Data is in {settings.data.absolute()}."
        if set(settings.roles) != {Role.RECEIVE}:
            destinations = ", ".join(settings.routes)
            reports = f"go to {destinations}" if destinations else "are kept but not sent"
            line += f" Reports {reports}."
        click.echo(line)

    configure_logs()
    run_node(settings, stop, announce)
