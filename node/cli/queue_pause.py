"""`dcenode queue pause` and `resume`"""

from collections.abc import Collection
from contextlib import suppress

import click

from dcenode.models.errors import InputError
from dcenode.node.cli.queue_place import Place, echo_json, operator, place_options
from dcenode.node.config.printable import printable
from dcenode.node.config.roles import Role

_ROLES = tuple(map(str, Role))
_UNLESS_NAMED = (str(Role.WORK), str(Role.DELIVER))

_names_argument = click.argument("names", nargs=-1, metavar="[ROLE|DESTINATION]...")


@click.command()
@_names_argument
@place_options
def pause(place: Place, as_json: bool, names: tuple[str, ...]) -> None:
    """Pause receive, work, deliver or one destination.

    With no name, work and deliver are paused, and images keep arriving. A pause outlasts a restart.
    """
    from dcenode.node.store import overview, pausing

    with place.to_change() as (database, _):
        if destinations := [name for name in names if name not in _ROLES]:
            known = place.settings.routes or pausing.past_destinations(database)
            destinations = [destination_name(name, known, _ROLES) for name in destinations]
        chosen = [*(name for name in names if name in _ROLES), *destinations]
        new = pausing.pause(database, chosen or _UNLESS_NAMED, operator())
        _echo(as_json, new, overview.activity(database)["pauses"])


@click.command()
@_names_argument
@place_options
def resume(place: Place, as_json: bool, names: tuple[str, ...]) -> None:
    """End the pauses that are named, or all."""
    from dcenode.node.store import overview, pausing

    with place.to_change() as (database, _):
        paused = {pause["name"] for pause in overview.activity(database)["pauses"]}
        chosen = [name for name in names if name in _ROLES or name in paused]
        if others := [name for name in names if name not in chosen]:
            known = {*paused, *place.settings.routes, *pausing.past_destinations(database)}
            chosen += [destination_name(name, known - {*_ROLES}, _ROLES) for name in others]
        ended = pausing.resume(database, chosen or paused, operator())
        _echo(as_json, ended, overview.activity(database)["pauses"])


def destination_name(typed: str, known: Collection[str], or_else: Collection[str] = ()) -> str:
    """Takes a whole address, or an AE title that only one destination has."""
    from dcenode.node.config.destinations import Destination

    with suppress(ValueError):
        typed = str(Destination.model_validate(typed))  # without a URL's login
    fitting = [name for name in known if typed in (name, name.rpartition("@")[0])]
    if len(fitting) == 1:
        return fitting[0]
    # What was typed may hold a password.
    names = ", ".join([*or_else, *sorted(fitting or known)]) or "none is known"
    raise InputError(f"Name one of these ({names}), or add the --config that has the destination")


def _echo(as_json: bool, changed: list[str], pauses: list[dict[str, str]]) -> None:
    if as_json:
        echo_json({"changed": changed, "pauses": pauses})
    else:
        paused = ", ".join(pause["name"] for pause in pauses)
        click.echo(printable(f"Paused: {paused}." if paused else "Nothing is paused."))
