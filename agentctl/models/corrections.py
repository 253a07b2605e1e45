"""Tells a model what it did wrong in a tool loop, and stops one that does not improve.

Every correction follows from the journalled turns and results alone, so a resume sends the same.
"""

import hashlib
import json
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import msgspec
from pydantic_ai import messages as chat

from agentctl.core.model import ModelError, Request, ToolResult
from agentctl.models.responses import (
    REWORD_HINT,
    answer_text,
    has_malformed_call,
    is_answer,
)
from agentctl.models.text_calls import is_text_call

# A turn is a repeat if one of this many turns before it had the same calls and results.
LONGEST_CYCLE = 4
REPEATS_BEFORE_WARNING = 2
REPEATS_BEFORE_STOP = 6
LOOP_WARNING = (
    "[You have made this call before, with the same result. Repeating it will end the task as "
    "failed. Try something else, or give your answer and say what is in the way.]"
)
LAST_TURN_NOTE = (
    "[You have run out of turns and can call no more tools. Say what you have found or done, "
    "and what is left to do.]"
)
_TOOL_CALLING_HINT = "Choose a model that calls tools well, and check that its server parses them."


class Mistake(msgspec.Struct, frozen=True):
    """A response that is neither an answer nor a call that can be run."""

    correction: str
    """What the model is told."""
    chances: int
    """How often it is told, until a real tool call starts the count afresh."""
    failure: str
    hint: str

    def error(self, ref: str) -> ModelError:
        return ModelError(f"{ref} {self.failure}", self.hint)


CALL_NOW = "You wrote a tool call as text, so nothing was run. Make a real tool call now."
TEXT_CALL = Mistake(
    f"{CALL_NOW} If you only meant to show one, explain it and put it in a code block.",
    2,
    "wrote a tool call as text, so it was not run.",
    _TOOL_CALLING_HINT,
)
MALFORMED_CALL = Mistake(
    "Your tool call was malformed, so nothing was run. Make it again, with valid arguments.",
    2,
    "made a malformed tool call.",
    _TOOL_CALLING_HINT,
)
NO_ANSWER = Mistake(
    "You ended your turn without an answer. Give your answer now.",
    1,
    "gave an empty answer.",
    REWORD_HINT,
)


class Corrector:
    """Watches the turns of one tool loop."""

    def __init__(self, ref: str, request: Request) -> None:
        self._ref = ref
        self._tools = [tool.name for tool in request.toolbox.definitions]
        self._instructions = f"{request.system}\n\n{request.prompt}"
        self._mistakes: list[Mistake] = []
        self._latest_results: Sequence[ToolResult] = ()
        self._recent_turns: deque[bytes] = deque(maxlen=LONGEST_CYCLE)
        self._repeats = 0

    def review(self, response: chat.ModelResponse) -> Mistake | None:
        """The response's mistake, if any. Raises `ModelError` if the model has no chance left."""
        mistake = self._mistake_in(response)
        if mistake is None:
            return None
        # With no work done and nothing said, asking again would only repeat the prompt.
        is_silent = mistake is NO_ANSWER and not (self._recent_turns or response.text)
        if is_silent or self._mistakes.count(mistake) >= mistake.chances:
            raise mistake.error(self._ref)
        self._mistakes.append(mistake)
        return mistake

    def _mistake_in(self, response: chat.ModelResponse) -> Mistake | None:
        if has_malformed_call(response):
            return MALFORMED_CALL
        if not is_answer(response):
            return None
        text = answer_text(response).strip()
        if not text:
            return NO_ANSWER
        if not self._tools or any(text in result.text for result in self._latest_results):
            return None
        return TEXT_CALL if is_text_call(text, self._tools, self._instructions) else None

    def review_results(
        self, calls: Sequence[chat.ToolCallPart], results: list[ToolResult]
    ) -> list[ToolResult]:
        """The results as the model gets them: with a warning if it is repeating itself."""
        if not calls:
            return results
        self._mistakes.clear()
        self._latest_results = results
        turn = _fingerprint(calls, results)
        self._repeats = self._repeats + 1 if turn in self._recent_turns else 0
        self._recent_turns.append(turn)
        is_looping = self._repeats >= REPEATS_BEFORE_WARNING
        return with_note(results, LOOP_WARNING) if is_looping else results

    def check_progress(self, calls: Sequence[chat.ToolCallPart]) -> None:
        """Raise `ModelError` if the warnings have not ended a loop."""
        if calls and self._repeats >= REPEATS_BEFORE_STOP:
            names = ", ".join(dict.fromkeys(call.tool_name for call in calls))
            raise ModelError(
                f"{self._ref} was stopped in a loop: it kept repeating calls ({names}) that gave "
                "the same results, also after a warning.",
                "See the calls with `agentctl logs`. Remove the obstacle, or reword the task.",
            )


def with_note(results: list[ToolResult], note: str) -> list[ToolResult]:
    """Append a note to the last result, since some servers take no user message after a tool's."""
    *others, last = results
    return [*others, msgspec.structs.replace(last, text=f"{last.text}\n\n{note}")]


def as_sent_back(response: chat.ModelResponse) -> chat.ModelResponse:
    """A mistaken response in a form that providers accept: not empty, and with no open call."""
    if (response.text or "").strip() and not response.tool_calls:
        return response
    return replace(response, parts=[chat.TextPart("(no answer)")])


def _fingerprint(calls: Sequence[chat.ToolCallPart], results: Sequence[ToolResult]) -> bytes:
    """The same for two turns with the same calls and results, in whatever order."""
    exchanges = sorted(
        json.dumps(
            [call.tool_name, call.args_as_dict(), result.text, repr(result.attachments)],
            sort_keys=True,
        )
        for call, result in zip(calls, results, strict=True)
    )
    return hashlib.sha256("".join(exchanges).encode()).digest()
