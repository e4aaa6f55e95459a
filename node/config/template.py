"""The commented config file. Its keys and defaults come from `Settings`, so none is left out."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from dcenode.node.config.settings import Settings
from dcenode.node.config.template_notes import EXAMPLES, HEADING, NOTES

_WIDTH = 88


def config_text(values: Mapping[str, object]) -> str:
    """`values` are set, by dotted name. Every other key is a comment that shows its default."""
    blocks = [HEADING, *_keys(Settings, "", values)]
    for name, field in Settings.model_fields.items():
        if table := _table_of(field):
            # An empty table would switch on what is off by default.
            heading = f"#[{name}]" if field.default is None else f"[{name}]"
            blocks += [_note(name) + heading, *_keys(table, f"{name}.", values)]
    return "\n\n".join(blocks) + "\n"


def _keys(table: type[BaseModel], prefix: str, values: Mapping[str, object]) -> Iterator[str]:
    for key, field in table.model_fields.items():
        name = prefix + key
        if not prefix and _table_of(field):
            continue
        if name in values:
            line = f"{key} = {_toml(values[name])}"
        elif field.is_required() or field.default is None:
            line = f"#{key} = {_toml(EXAMPLES.get(name, ''))}  # no default"
        else:
            line = f"#{key} = {_toml(field.default)}"
        yield _note(name) + line


def _table_of(field: FieldInfo) -> type[BaseModel] | None:
    kind = get_args(field.annotation)[0] if field.default is None else field.annotation
    return kind if isinstance(kind, type) and issubclass(kind, BaseModel) else None


def _note(name: str) -> str:
    paragraphs = NOTES.get(name, "").splitlines()
    return "".join(f"# {line}\n" for text in paragraphs for line in textwrap.wrap(text, _WIDTH))


def _toml(value: Any) -> str:
    if isinstance(value, bool | int | float):
        return json.dumps(value)
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_toml, value))}]"
    return '"' + re.sub(r'["\\]|[^ -~]', _escaped, str(value)) + '"'


def _escaped(match: re.Match[str]) -> str:
    if match[0] in '"\\':
        return "\\" + match[0]
    return match[0] if match[0].isprintable() else f"\\U{ord(match[0]):08X}"
