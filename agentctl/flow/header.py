"""Reads the keys of a flow's frontmatter that mean something to us.

Each key is parsed by itself, so loose YAML in a description does not stop a flow.
"""

from typing import Any, cast

import msgspec
import yaml

from agentctl.core.limits import NESTING_LEVELS
from agentctl.flow.diagnostics import Reporter
from agentctl.flow.forms import Form

_MOST_CHARACTERS = 100_000


class Declared(msgspec.Struct, frozen=True):
    description: str | None = None
    default: str | None = None
    secret: bool = False


class _TextLoader(yaml.BaseLoader):
    """Every scalar is text, but one that is left out differs from `""`."""

    def construct_scalar(self, node: Any) -> Any:
        return node.value if node.value or node.style else None


def _refuse_costly(source: str) -> None:
    depth = 0
    for event in yaml.parse(source):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        # A few aliases can stand for gigabytes.
        if isinstance(event, yaml.AliasEvent) or getattr(event, "tag", None):
            problem = "aliases and tags are not read"
        elif depth > NESTING_LEVELS:
            problem = f"it is past the limit of {NESTING_LEVELS} levels of nesting"
        else:
            continue
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=cast("Any", event.start_mark))


def read_key(report: Reporter, form: Form, key: str, *, typed: bool = False) -> Any:
    """The value of a top-level key, or None. Scalars stay text (`010`, `no`) unless `typed`."""
    if key not in form.header:
        return None
    start, end = form.header[key]
    if end - start > _MOST_CHARACTERS:
        raise report.fatal(start, f"`{key}` is past the limit of {_MOST_CHARACTERS:,} characters")
    source = report.text[start:end].expandtabs(4)
    try:
        _refuse_costly(source)
        loaded = yaml.load(source, yaml.SafeLoader if typed else _TextLoader)
        if not typed:
            # An escape such as "\ud800" gives text that cannot be stored.
            msgspec.json.encode(loaded)
    except (yaml.YAMLError, TypeError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or error
        raise report.fatal(
            min(start + mark.index, end - 1) if mark else start,
            f"`{key}` in the frontmatter cannot be read as YAML: {cause}",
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
    return {name: _declared(value, text_is_default) for name, value in fields.items()}


def _declared(value: Any, text_is_default: bool) -> Declared:
    if value is None or isinstance(value, str):
        return Declared(default=value) if text_is_default else Declared(description=value)
    return msgspec.convert(value, Declared, strict=False)
