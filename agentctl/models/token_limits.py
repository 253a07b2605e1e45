"""A model's context window and its limit on output: what is known, and what its errors say."""

import re

import msgspec
from pydantic_ai import exceptions as api

from agentctl.models.backends.connection import Connection
from agentctl.models.messages import ModelInput

# Under a budget, a request waits or pauses rather than go out with a lower cap than this.
MIN_BUDGETED_TOKENS = 8192
# No library lists the output limits of these models. One that takes less says so, at no cost.
_GOOGLE_OUTPUT_TOKENS, _OTHER_OUTPUT_TOKENS = 65_536, 128_000
# A smaller number in an error is not a limit, and a smaller cap buys no answer.
_SMALLEST_LIMIT = 1024

_STATED_WINDOW = re.compile(
    r"(?:maximum context length is"  # OpenAI's Chat Completions, vLLM, OpenRouter
    r"|configured limit of"  # OpenAI's Responses
    r"|\d tokens >|context limit: \d+ \+ \d+ >"  # Anthropic
    r"|tokens allowed|context size"  # Google, llama.cpp
    r"|max_model_len=)"  # vLLM
    r" ?\(?(\d{4,9})\b"
)
_NAMES_THE_CAP = re.compile(r"max_?(completion_?|output_?|new_?)?tokens", re.IGNORECASE)


def is_context_overflow(error: Exception) -> bool:
    if isinstance(error, api.ModelContextWindowExceededError):
        return True
    if not isinstance(error, api.ModelAPIError):
        return False
    # What llama.cpp says, and what Anthropic says when the input leaves no room for `max_tokens`.
    is_reported = any(phrase in str(error) for phrase in ("context size", "exceed context limit"))
    return is_reported or (isinstance(error, api.ModelHTTPError) and error.status_code == 413)


class TokenLimits(msgspec.Struct):
    """Shared by the calls to one model, so that what one of them learns holds for all."""

    window: int | None
    output: int
    is_window_learnt: bool = False

    @classmethod
    def of(cls, connection: Connection, stated_window: int | None) -> "TokenLimits":
        """`stated_window` is the user's. It cannot raise one that the server itself reports."""
        model = connection.model
        windows = [window for window in (stated_window, connection.context_window) if window]
        listed = dict(model.profile).get("anthropic_max_output_tokens")
        usual = _GOOGLE_OUTPUT_TOKENS if model.system.startswith("google") else _OTHER_OUTPUT_TOKENS
        output = listed if isinstance(listed, int) else usual
        return cls(
            min(windows, default=model.context_window),
            connection.settings.get("max_tokens") or output,
        )

    def budgeted_caps(self, model_input: ModelInput, window: int | None) -> tuple[int, int]:
        """The lowest and the highest cap on output for a request under a budget."""
        lowest, highest = min(MIN_BUDGETED_TOKENS, self.output), self.output
        if window:  # Some servers reject a request whose input and cap exceed it together.
            room = (window - model_input.estimated_tokens) * 3 // 4  # The estimate may be low.
            lowest = min(lowest, max(room, _SMALLEST_LIMIT))
            highest = min(highest, window - model_input.max_tokens)
        return lowest, max(lowest, highest)

    def learn_window(self, error: Exception) -> bool:
        """Takes the window that an error states. Returns whether it is lower than was known."""
        match = _STATED_WINDOW.search(str(error))
        if match is None or (self.window and self.window <= int(match[1])):
            return False
        self.window, self.is_window_learnt = int(match[1]), True
        return True

    def learn_output(self, error: Exception, cap: int) -> bool:
        """Lowers the output limit if the error rejects `cap`. Returns whether it does."""
        is_rejected = isinstance(error, api.ModelHTTPError) and error.status_code in (400, 422)
        if not (is_rejected and _NAMES_THE_CAP.search(str(error))):
            return False
        # After "body" comes the server's message, without the digits of the model's name.
        message = str(error).partition("body")[2]
        numbers = map(int, re.findall(r"(?<![\w-])\d{4,9}\b", message))
        lower = [number for number in numbers if _SMALLEST_LIMIT <= number < cap]
        if cap > MIN_BUDGETED_TOKENS:  # The number may be the input's, so go down in stages.
            lower = [max(max(lower, default=cap // 2), MIN_BUDGETED_TOKENS)]
        if not lower:
            return False
        self.output = min(self.output, max(lower))
        return True
