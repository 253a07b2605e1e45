"""The questions that a run asks a person, and the replies that `resume`'s flags give to them."""

from collections.abc import Mapping
from typing import Literal, Protocol

import msgspec

from agentctl.calls.observer import AgentQuestion, PermissionPrompt
from agentctl.core.errors import InvalidInput
from agentctl.core.events import Asked, Outcome, Reply
from agentctl.core.subagents import owning_step
from agentctl.flow.host import CheckpointRequest, ConfirmationRequest, StepRequest

_YES = ("yes", "y", "passed", "pass", "true")
_NO = ("no", "n", "failed", "fail", "false")
ONCE = "once"
ALWAYS = "always"


InputRequest = CheckpointRequest | ConfirmationRequest | PermissionPrompt | AgentQuestion


class Recovery(msgspec.Struct, frozen=True):
    """What a person wants done about a failed step."""

    action: Literal["retry", "skip", "quit"]
    text: str | None = None
    """A new prompt or script for the retry."""


class Prompter(Protocol):
    """Asks a person."""

    async def ask(self, request: InputRequest) -> Reply | None:
        """The reply. None leaves the question open and pauses the run."""

    async def recover(self, request: StepRequest, text: str, outcome: Outcome) -> Recovery: ...


def pick_option(options: tuple[str, ...], typed: str) -> str | None:
    """The option that was typed. Options are two words for yes and no, or a route's numbers."""
    word = typed.strip().lower()
    if options[0].isdigit():
        return word if word in options else None
    return options[0] if word in _YES else options[1] if word in _NO else None


def replies_from_flags(
    waiting: Mapping[str, Asked], *, yes: bool, reject: bool, answer: str | None, at: str | None
) -> dict[str, Reply]:
    """The replies that the flags of `resume` give to the waiting questions."""
    if yes and reject:
        raise InvalidInput("--yes and --reject contradict each other.", "Give one of them.")
    if not (yes or reject or answer is not None):
        if at:
            raise InvalidInput("--at needs an answer.", "Add --yes, --answer TEXT or --reject.")
        return {}
    chosen = [asked for asked in waiting.values() if at is None or _matches_at(asked, at)]
    if not reject and answer not in (ONCE, ALWAYS):
        # Neither --yes nor an answer meant for a checkpoint ever grants a tool.
        chosen = [asked for asked in chosen if asked.kind != "permission"]
    for asked in () if reject else chosen:
        if not asked.grantable:
            raise InvalidInput(
                f"Only a worker's own flags can grant {asked.rule}.",
                "Start the workers with --allow or --ask for it, then resume.",
            )
    listed = ", ".join(f"{asked.key} ({asked.name})" for asked in waiting.values()) or "nothing"
    if not chosen and (at or not yes):
        raise InvalidInput(
            f"No question that takes this answer waits. The run waits at: {listed}.",
            "A tool is granted with --allow RULE, or with --answer once." if waiting else None,
        )
    if len(chosen) > 1 and (at or answer is not None):
        raise InvalidInput(f"Several questions wait: {listed}.", f"Pick one: --at {chosen[0].key}")
    return {asked.key: _reply(asked, reject, answer) for asked in chosen}


def _matches_at(asked: Asked, at: str) -> bool:
    steps = (owning_step(asked.key), asked.key.partition("+")[0])
    names = (asked.key, *steps, asked.name.removeprefix("@"))
    return at.removeprefix("@") in names


def _reply(asked: Asked, reject: bool, answer: str | None) -> Reply:
    if not asked.options:
        return Reply("reject" if reject else "approve", answer)
    option = pick_option(asked.options, answer or ("no" if reject else "yes"))
    if option is None:
        raise InvalidInput(
            f"The question at {asked.key} takes one of: {', '.join(asked.options)}.",
            f"Answer it with --at {asked.key} --answer {asked.options[0]}.",
        )
    return Reply("approve", option)
