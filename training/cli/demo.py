"""`dcenode demo`: the whole path, on synthetic patients."""

import signal
import tempfile
from pathlib import Path

import click


@click.command()
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A new or empty folder for its files.  [default: a new temporary folder]",
)
@click.option("--method", metavar="NAME", help="As for `train`; `kinetics` needs no download.")
@click.option("--backbone", metavar="NAME", help="As for `train`.")
def demo(out: Path | None, method: str | None, backbone: str | None) -> None:
    """Train on phantoms, start the node, send it a study and print its report."""
    # So that `kill` stops the child processes as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    from dcenode.training.demo import run_demo

    chosen = {"--method": method, "--backbone": backbone}
    train_options = [word for flag, value in chosen.items() if value for word in (flag, value)]
    folder = out or Path(tempfile.mkdtemp(prefix="dcenode-demo-"))
    run_demo(folder.absolute(), train_options, click.echo)
