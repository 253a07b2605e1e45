"""One tiny real call, to see that a model works."""

import tempfile
import time
from collections.abc import Mapping
from contextlib import aclosing
from typing import Any

import msgspec

from agentctl.core.model import Delegation, Request, ToolDefinition, ToolResult, Usage
from agentctl.core.settings import Settings
from agentctl.models.pool import ModelPool
from agentctl.models.unsupervised import NoSupervisor, OpenGate

# Room for a model that reasons before it says one word.
MAX_TOKENS = 2048


class Probe(msgspec.Struct, frozen=True):
    model: str
    answer: str
    seconds: float
    usage: Usage


class _NoTools:
    definitions: tuple[ToolDefinition, ...] = ()

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        return ToolResult("There are no tools.", ok=False)


async def probe(ref: str, settings: Settings, env: Mapping[str, str]) -> Probe:
    """Raises `ModelError` if it does not work."""
    with tempfile.TemporaryDirectory() as empty:
        request = Request(
            system="Be brief.",
            prompt="Reply with the word OK.",
            toolbox=_NoTools(),
            max_tokens=MAX_TOKENS,
            max_turns=1,
            on_text=lambda _: None,
            gate=OpenGate(),
            supervisor=NoSupervisor(),
            turns=(),
            on_turn=lambda _: None,
            delegation=Delegation(
                tools=(), disallowed_tools=(), rules=tuple, root=empty, extra_dirs=()
            ),
        )
        async with aclosing(ModelPool(settings, env)) as pool:
            model = await pool.get(ref)
            started = time.monotonic()
            answer = await model.answer(request)
            return Probe(ref, answer.text, round(time.monotonic() - started, 3), answer.usage)
