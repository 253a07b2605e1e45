"""Reads the keys of a flow's frontmatter that mean something to us.

Each key is parsed by itself, so loose YAML in a description does not stop a flow.
"""

from typing import Any

import msgspec

from agentctl.flow.diagnostics import Reporter
from agentctl.flow.forms import Form

_MOST_CHARACTERS = 100_000


class Declared(msgspec.Struct, frozen=True):
    description: str | None = None
    default: str | None = None
    secret: bool = False


def read_key(report: Reporter, form: Form, key: str, *, typed: bool = False) -> Any:
    """The value of a top-level key, or None. Scalars stay text (`010`, `no`) unless `typed`."""
    if key not in form.header:
        return None
    start, end = form.header[key]
    if end - start > _MOST_CHARACTERS:
        raise report.fatal(start, f"`{key}` is past the limit of {_MOST_CHARACTERS:,} characters")
    from agentctl.flow.header_yaml import load_key

    return load_key(report, key, start, end, typed=typed)


def declared_parameters(report: Reporter, form: Form) -> dict[str, Declared]:
    declared: dict[str, Declared] = {}
    for key in ("params", "parameters"):
        value = read_key(report, form, key)
        if not value:
            continue
        for entry in value if isinstance(value, list) else [value]:
            try:
                declared |= _declarations(entry, text_is_default=isinstance(value, list))
            except msgspec.ValidationError as error:
                report.error(
                    form.header[key][0],
                    f"`{key}` does not declare parameters: {error}",
                    "Write `params: {topic: what it is for}` or `params: {topic: {default: x}}`.",
                    len(key),
                )
    return declared


def _declarations(entry: Any, *, text_is_default: bool) -> dict[str, Declared]:
    if isinstance(entry, str):
        return {entry: Declared()}
    fields = msgspec.convert(entry, dict[str, Any])
    if text_is_default and len(fields) > 1 and isinstance(fields.get("name"), str):
        fields = {fields["name"]: fields}
    return {name: _declared(value, text_is_default) for name, value in fields.items()}


def _declared(value: Any, text_is_default: bool) -> Declared:
    if value is None or isinstance(value, str):
        return Declared(default=value) if text_is_default else Declared(description=value)
    return msgspec.convert(value, Declared, strict=False)
