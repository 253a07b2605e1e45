"""Whether a response ended as a whole answer, by the reason that the provider gave."""

from pydantic_ai.messages import ModelResponse

from agentctl.core.model import ModelError
from agentctl.core.text import counted
from agentctl.models.failures import out_of_context

# What some OpenAI-compatible servers say instead of "stop".
OTHER_STOPS = ("eos", "eos_token", "end_turn", "stop_sequence")
REWORD = "Reword the prompt, or try another model."


def stated_reason(response: ModelResponse) -> object:
    """Why the answer ended, in the provider's own word."""
    return (response.provider_details or {}).get("finish_reason")


def is_paused(response: ModelResponse) -> bool:
    """Anthropic's way to ask for the same conversation again, with this response at its end."""
    return stated_reason(response) == "pause_turn"


def require_whole(response: ModelResponse, ref: str, cap: int | None, turns: int) -> None:
    reason = stated_reason(response) or response.finish_reason
    if reason == "model_context_window_exceeded":
        raise out_of_context(ref, turns, "no room was left for the answer.")
    if response.finish_reason == "length":
        # Some servers also say "length" when the context is full, well short of the cap.
        written = response.usage.output_tokens or cap
        after = f", after {counted(written, 'token')}" if written else ""
        raise ModelError(
            f"The answer of {ref} was cut off at its limit{after}.",
            "Ask for a shorter answer, or raise --max-tokens.",
        )
    refusal = (response.provider_details or {}).get("refusal")
    if response.finish_reason == "content_filter" or refusal:
        raise ModelError(f"{ref} refused to answer{f': {refusal}' if refusal else '.'}", REWORD)
    if is_paused(response):
        return
    if response.finish_reason not in ("stop", "tool_call") and reason not in OTHER_STOPS:
        raise ModelError(f"{ref} stopped before it had finished ({reason}).", "Try again.")
    if not response.tool_calls and not (response.text or "").strip():
        raise ModelError(f"{ref} gave an empty answer.", REWORD)
