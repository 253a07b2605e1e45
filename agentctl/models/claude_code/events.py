"""The parts of Claude Code's `stream-json` output that we read."""

import json
from typing import Any

import msgspec

from agentctl.core.model import Usage
from agentctl.models.unicode import well_formed_data


class Block(msgspec.Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: dict[str, Any] = {}
    tool_use_id: str = ""
    content: "str | list[Block] | None" = None
    is_error: bool | None = None

    @property
    def content_text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(block.text or f"[{block.type}]" for block in self.content)
        return self.content or ""


class Message(msgspec.Struct):
    content: str | list[Block]


class MessageEvent(msgspec.Struct):
    message: Message
    error: str | None = None
    """The kind of failure, on a message that Claude Code wrote in the model's place."""


class Delta(msgspec.Struct):
    text: str = ""


class ApiEvent(msgspec.Struct):
    type: str
    delta: Delta | None = None


class StreamEvent(msgspec.Struct):
    event: ApiEvent


class SystemEvent(msgspec.Struct):
    subtype: str = ""
    error_status: int | None = None
    retry_delay_ms: float = 0


class Denial(msgspec.Struct):
    tool_name: str
    tool_use_id: str
    tool_input: dict[str, Any]


class ModelUsage(msgspec.Struct, rename="camel"):
    input_tokens: int
    output_tokens: int
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0


class Result(msgspec.Struct):
    subtype: str
    is_error: bool
    total_cost_usd: float
    by_model: dict[str, ModelUsage] = msgspec.field(name="modelUsage")
    result: str = ""
    errors: list[str] = []
    stop_reason: str | None = None
    permission_denials: list[Denial] = []

    @property
    def usage(self) -> Usage:
        models = self.by_model.values()
        cached = sum(m.cache_read_input_tokens + m.cache_creation_input_tokens for m in models)
        return Usage(
            cached + sum(model.input_tokens for model in models),
            sum(model.output_tokens for model in models),
            self.total_cost_usd,
        )


Event = MessageEvent | StreamEvent | SystemEvent | Result


class _Envelope(msgspec.Struct):
    type: str


_KINDS: dict[str, type[Event]] = {
    "assistant": MessageEvent,
    "user": MessageEvent,
    "stream_event": StreamEvent,
    "system": SystemEvent,
    "result": Result,
}


def parse_event(line: str) -> Event | None:
    """None for a kind of event that is of no use here. Raises ValueError for what is no event."""
    try:
        data = well_formed_data(json.loads(line))
        kind = _KINDS.get(msgspec.convert(data, _Envelope).type)
        event: Event | None = msgspec.convert(data, kind) if kind else None
    except (msgspec.ValidationError, RecursionError) as error:
        raise ValueError(str(error)) from None
    return event
