"""What one line of a transcript says about sub-agent calls. The format is Claude Code's own."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from agentctl.core.text import well_formed
from agentctl.journal.claude_calls import Call, Ending

_KNOWN_TYPES = (
    *("user", "assistant", "system", "progress", "attachment", "queue-operation", "summary"),
    *("file-history-snapshot", "attribution-snapshot", "content-replacement", "worktree-state"),
    *("custom-title", "ai-title", "last-prompt", "tag", "pr-link", "mode", "permission-mode"),
    *("agent-name", "agent-color", "agent-setting", "atis-latch", "cost-state", "tools-used"),
    *("api-request", "api-request-blob", "api-request-route", "api-request-shape"),
)
_NAME_LENGTH = 256
_LONGEST_MS = 10**12
_ID = re.compile(r"<tool-use-id>([\w-]{1,256})</tool-use-id>")
_STATUS = re.compile(r"<status>(completed|failed|killed|stopped)</status>")
_DURATION = re.compile(r"duration_ms(?:>|: )([0-9]{1,12})")


class UnknownLine(Exception):
    pass


def read_line(line: bytes | None, default_time: float) -> tuple[float, list[Call | Ending]]:
    """The line's time and facts. Raises `UnknownLine`."""
    try:
        entry = json.loads((line or b"").decode("utf-8-sig", "replace"))
        if not isinstance(entry, dict) or entry.get("type") not in _KNOWN_TYPES:
            raise UnknownLine
        written = entry.get("timestamp")
        time = datetime.fromisoformat(written).timestamp() if written else default_time
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise UnknownLine from None
    return time, list(_facts(entry, time))


def _facts(entry: dict[str, Any], time: float) -> Iterator[Call | Ending]:
    match entry:
        case {"type": "assistant", "message": {"content": list(blocks)}}:
            for block in blocks:
                yield from _calls(block, time)
        case {"type": "user", "message": {"content": list(blocks)}}:
            for block in blocks:
                yield from _results(block, entry.get("toolUseResult"), time)
        case (
            {"type": "user", "message": {"content": str(text)}}
            | {"type": "queue-operation", "content": str(text)}
            | {"type": "attachment", "attachment": {"prompt": str(text)}}
        ):
            yield from _notifications(text, time)
        case {"type": "assistant" | "user"} if not isinstance(entry.get("message"), dict):
            raise UnknownLine


def _calls(block: object, time: float) -> Iterator[Call]:
    match block:
        case {"type": "tool_use", "name": "Agent" | "Task", "id": str(call), "input": dict(given)}:
            agent = given.get("subagent_type") or "general-purpose"
            if not isinstance(agent, str):
                raise UnknownLine
            yield Call(well_formed(call), well_formed(agent[:_NAME_LENGTH]), time)
        case {"type": "tool_use", "name": "Agent" | "Task"}:
            raise UnknownLine


def _results(block: Any, details: object, time: float) -> Iterator[Ending]:
    """Of any tool: only the store knows which ids are those of sub-agent calls."""
    match block, details:
        case {"type": "text", "text": str(text)}, _:
            yield from _notifications(text, time)
        case {"type": "tool_result", "tool_use_id": str(call), "is_error": True}, _:
            yield Ending(well_formed(call), "failed", None, time)
        case {"type": "tool_result", "tool_use_id": str(call)}, {"status": status, **rest}:
            if status == "completed":
                yield Ending(well_formed(call), "passed", _seconds(rest), time)
        # A sub-agent's own transcript, and one of an early release, gives no status.
        case {"type": "tool_result", "tool_use_id": str(call)}, _ if not _is_launch(block):
            yield Ending(well_formed(call), "passed", _seconds(details), time)


def _is_launch(result: dict[str, Any]) -> bool:
    match result.get("content"):
        case str(text) | [{"text": str(text)}, *_]:
            return text.startswith("Async agent launched")
    return False


def _seconds(details: object) -> float | None:
    match details:
        case {"totalDurationMs": int(ms) | float(ms)} if 0 <= ms < _LONGEST_MS:
            return ms / 1000
    return None


def _notifications(text: str, time: float) -> Iterator[Ending]:
    for notice in text.split("<task-notification>")[1:]:
        if (call := _ID.search(notice)) and (status := _STATUS.search(notice)):
            took = _DURATION.search(notice, max(notice.rfind("<usage>"), 0))
            yield Ending(
                call[1],
                "passed" if status[1] == "completed" else "failed",
                int(took[1]) / 1000 if took else None,
                time,
                in_background=True,
            )
