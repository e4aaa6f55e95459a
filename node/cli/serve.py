"""`dcenode serve`"""

from pathlib import Path

import click

from dcenode.node.config import defaults

_PATH = click.Path(path_type=Path)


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
def serve(config: Path | None, **options: object) -> None:
    """Run the DICOM node: receive studies, assess their lesions, send reports."""
    from dcenode.node.services.stopping import StopSignal

    stop = StopSignal()

    from dcenode.node.config.logs import configure_logs
    from dcenode.node.config.settings import load_settings

    settings = load_settings(config, **options)

    from dcenode.node.services.node import run_node

    def announce(address: str) -> None:
        destinations = ", ".join(settings.routes)
        reports = f"go to {destinations}" if destinations else "are kept but not sent"
        click.echo(
            f"Listening on {address} as {settings.ae_title}. "
            f"Data is in {settings.data.absolute()}. Reports {reports}."
        )

    configure_logs()
    run_node(settings, stop, announce)
