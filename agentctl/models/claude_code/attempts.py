"""A run of `claude` in which tools were denied: how it is stored, and told to the next run."""

import json
from collections.abc import Iterable, Sequence

import msgspec

from agentctl.core.model import ModelError, Turn, Usage
from agentctl.core.supervision import Leave
from agentctl.models.claude_code.failures import detail
from agentctl.models.claude_code.transcript import Call


class Attempt(msgspec.Struct, frozen=True, kw_only=True):
    text: str
    is_whole: bool
    """False when it ran out of turns."""
    deeds: list[str]
    denied: list[Leave]
    granted: list[Leave]
    """Before it began, as is `refused`."""
    refused: list[Leave]


def as_turn(attempt: Attempt, usage: Usage) -> Turn:
    return Turn(msgspec.to_builtins(attempt), usage)


def from_turn(turn: Turn) -> Attempt:
    try:
        return msgspec.convert(turn.reply, Attempt)
    except msgspec.ValidationError:
        raise ModelError(
            "The step's earlier turns were made by another kind of model.",
            "Run the step again from its start.",
            restart=True,
        ) from None


def deed(call: Call) -> str:
    arguments = {name: detail(str(value)) for name, value in call.arguments.items()}
    outcome = "done" if call.result.ok else "NOT done"
    return f"{outcome}: {call.tool} {json.dumps(arguments, ensure_ascii=False)}"


def recap(attempts: Sequence[Attempt], granted: Iterable[Leave], refused: Iterable[Leave]) -> str:
    sections = {
        "You have begun this task already, and were denied some tools. Your calls so far:": [
            line for attempt in attempts for line in attempt.deeds
        ],
        "The user has now allowed these:": [f"{x.tool} {x.subject}" for x in granted],
        "The user has refused these:": [f"{x.tool} {x.subject}" for x in refused],
    }
    lists = ("\n- ".join([heading, *lines]) for heading, lines in sections.items() if lines)
    return "\n\n".join(
        [
            *lists,
            f"You ended with:\n{attempts[-1].text}",
            "Go on from there. Do not repeat a change or a command that is done. "
            "End with your answer to the whole task.",
        ]
    )
