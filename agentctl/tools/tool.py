"""The types that define a built-in tool."""

from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from typing import Any

import msgspec

from agentctl.core.model import ToolDefinition, ToolResult


class ToolError(Exception):
    """A call was refused or failed. The message goes to the model."""


# The base of every tool's arguments. The model sees a subclass's docstring in the schema.
class Arguments(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class Tool(msgspec.Struct, frozen=True):
    name: str
    description: str
    arguments: type[Arguments]
    run: Callable[[Any, Any], Awaitable[ToolResult]]
    """Takes the arguments and a `ToolContext`."""
    replayed: Callable[[Mapping[str, Any]], None] | None = None
    """Takes the arguments of a successful call that a resume replays and does not run."""

    @property
    def definition(self) -> ToolDefinition:
        return ToolDefinition(self.name, self.description, _schema_of(self.arguments))


@cache  # Each call lists its tools several times.
def _schema_of(arguments: type[Arguments]) -> dict[str, Any]:
    """The JSON Schema of a tool's arguments. It is shared, so do not change it."""
    _, schemas = msgspec.json.schema_components([arguments])
    schema: dict[str, Any] = _inline_refs(schemas[arguments.__name__], schemas)
    return schema


def _inline_refs(schema: Any, schemas: dict[str, Any]) -> Any:
    """Inlines references and drops titles, which not every model server understands."""
    if isinstance(schema, list):
        return [_inline_refs(item, schemas) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return _inline_refs(schemas[schema["$ref"].rpartition("/")[2]], schemas)
    return {key: _inline_refs(value, schemas) for key, value in schema.items() if key != "title"}
