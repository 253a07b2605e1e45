"""Follows one run of `claude`: passes its progress on, and keeps what it did."""

from typing import Any, NamedTuple

from agentctl.core.model import Request, ToolResult
from agentctl.core.supervision import Ticket
from agentctl.models.claude_code import events


class Call(NamedTuple):
    tool: str
    arguments: dict[str, Any]
    result: ToolResult


class Transcript:
    def __init__(self, request: Request, ticket: Ticket) -> None:
        self._request = request
        self._ticket = ticket
        self._open_calls: dict[str, events.Block] = {}
        self._pieces: list[str] = []
        self._gap = ""
        self.calls: dict[str, Call] = {}
        self.error_kind: str | None = None
        self.result: events.Result | None = None

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def add(self, event: events.Event | None) -> None:
        match event:
            case events.StreamEvent(events.ApiEvent("message_start")) if self._pieces:
                self._gap = "\n\n"
            case events.StreamEvent(events.ApiEvent(delta=events.Delta(text))) if text:
                self._pieces.append(self._gap + text)
                self._gap = ""
                self._request.on_text(self._pieces[-1])
            case events.MessageEvent(events.Message(list() as blocks), error):
                self.error_kind = error
                for block in blocks:
                    self._add_block(block)
            case events.SystemEvent("api_retry", int(status)) if status == 429 or status >= 500:
                self._ticket.overloaded(event.retry_delay_ms / 1000)
            case events.Result():
                self.result = event

    def _add_block(self, block: events.Block) -> None:
        if block.type == "tool_use":
            self._open_calls[block.id] = block
        elif use := self._open_calls.pop(block.tool_use_id, None):
            call = Call(use.name, use.input, ToolResult(block.content_text, not block.is_error))
            self.calls[use.id] = call
            self._request.supervisor.tool_ran(*call)
