"""The command's entry: finds each subcommand on demand and prints errors as one line."""

import sys
import warnings
from importlib.metadata import EntryPoint, entry_points

import click

from dcenode.models.errors import InputError

_ENTRY_POINT_GROUP = "dcenode.commands"
_NODE_COMMANDS = ("classify", "init", "inspect", "queue", "report", "serve")


def _commands() -> dict[str, EntryPoint]:
    own = (
        EntryPoint(name, f"dcenode.node.cli.{name}:{name}", _ENTRY_POINT_GROUP)
        for name in _NODE_COMMANDS
    )
    return {entry.name: entry for entry in (*entry_points(group=_ENTRY_POINT_GROUP), *own)}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_commands())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        entry = _commands().get(cmd_name)
        command: click.Command | None = entry.load() if entry else None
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
    try:
        dcenode()
    except (InputError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(1)
