"""Reads the keys of a flow's frontmatter that mean something to us.

Each key is parsed by itself, so loose YAML in a description does not stop a flow.
"""

from typing import Any

import msgspec
import yaml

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
    source = report.text[start:end].expandtabs(4)
    try:
        # A few aliases can stand for gigabytes.
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(source)):
            raise report.fatal(start, f"`{key}` uses a YAML alias", "Write the value out.")
        loaded = yaml.load(source, yaml.SafeLoader if typed else yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or "it cannot be read"
        raise report.fatal(
            min(start + mark.index, end - 1) if mark else start,
            f"`{key}` in the frontmatter is not valid YAML: {cause}",
            "Put quotes around a value that holds `: ` or starts with a bracket.",
        ) from None
    if not isinstance(loaded, dict) or key not in loaded:
        raise report.fatal(start, f"`{key}:` needs a space after its colon")
    return loaded[key]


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
    return {
        name: msgspec.convert(value, Declared, strict=False)
        if not isinstance(value, str)
        else Declared(default=value or None)
        if text_is_default
        else Declared(description=value or None)
        for name, value in fields.items()
    }
