"""The words that a run puts around a step's prompt, which the journal takes off again."""

AUTO = "auto"
"""The label of a step whose agent is chosen by search."""
NO_PROMPT = "Carry out your role as your instructions describe it."
BEFORE_CONTEXT = "Results of the earlier steps of this workflow:\n\n"
AFTER_CONTEXT = "\n\nYour task:\n"

# A prompt says what is wanted at its start; what follows is mostly the material.
_TASK_CHARACTERS = 400


def task_in(prompt: str) -> str | None:
    """The start of what the flow's author asked for."""
    if prompt.startswith(BEFORE_CONTEXT):
        prompt = prompt.rpartition(AFTER_CONTEXT)[2]
    return None if prompt.startswith(NO_PROMPT) else prompt[:_TASK_CHARACTERS].strip() or None
