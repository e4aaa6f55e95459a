"""Where the queue is, for commands that only look: `Settings` would double their start-up time."""

import os
import tomllib
from contextlib import suppress
from pathlib import Path

from dcenode.node.config import defaults


def quick_location(config: Path | None, **given: object) -> tuple[Path, str | None] | None:
    """The settings `data` and `database`, or None if `load_settings` has something to say."""
    with suppress(OSError, ValueError, TypeError, RuntimeError):
        file = tomllib.loads(config.read_text(encoding="utf-8-sig")) if config else {}
        if config and "data" in file:
            file["data"] = config.parent / Path(file["data"]).expanduser()
        data, url = (
            given[key] or os.environ.get(f"DCENODE_{key.upper()}", file.get(key))
            for key in ("data", "database")
        )
        if not url or str(url).startswith(("postgresql://", "postgres://")):
            return Path(str(data or defaults.DATA)), str(url) if url else None
    return None
