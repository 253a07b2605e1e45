"""What a tool is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from agentctl.core.model import ToolDefinition


class ToolError(Exception):
    """A call was refused or failed. The message goes to the model."""


class Arguments(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    pass


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[Arguments]
    run: Callable[[Any, Any], str]
    """Takes the arguments and a `FileAccess`. It may block."""

    @property
    def definition(self) -> ToolDefinition:
        _, schemas = msgspec.json.schema_components([self.arguments])
        schema = schemas[self.arguments.__name__]
        del schema["title"]
        return ToolDefinition(self.name, self.description, schema)
