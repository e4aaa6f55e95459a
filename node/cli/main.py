"""The command's entry: finds each subcommand on demand and prints errors as one line."""

import atexit
import gc
import importlib
import sys
import warnings
from typing import TYPE_CHECKING

import click

from dcenode.models.errors import InputError
from dcenode.node.config.printable import printable

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

_NODE_COMMANDS = ("classify", "doctor", "init", "inspect", "queue", "report", "serve")
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def _added_commands() -> "EntryPoints":
    """Reads every installed package's metadata, which the node's own commands are spared."""
    from importlib.metadata import entry_points

    return entry_points(group="dcenode.commands")


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*_NODE_COMMANDS, *_added_commands().names})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command: click.Command | None = None
        if cmd_name in _NODE_COMMANDS:
            command = getattr(importlib.import_module(f"dcenode.node.cli.{cmd_name}"), cmd_name)
        elif cmd_name in (added := _added_commands()).names:
            command = added[cmd_name].load()
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dcenode")
def dcenode() -> None:
    """Measure and classify outlined lesions in breast DCE-MRI.

    Research software, not a medical device.
    """


def main() -> None:
    # These warn of malformed values by quoting them, patients' names among them.
    warnings.filterwarnings("ignore", module="pydicom|highdicom")
    if sys.argv[1:2] == ["queue"]:
        # Looking for garbage among imported modules would take a quarter of its time.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    try:
        dcenode()
    except (InputError, OSError) as error:
        click.echo("\n".join(map(printable, f"Error: {error}".split("\n"))), err=True)
        sys.exit(1)
