"""One prompt outside a run: there is no person to ask, and no journal to go on from."""

from collections.abc import Callable, Sequence

from agentctl.core.limits import MAX_TURNS
from agentctl.core.model import Toolbox, Turn, Usage
from agentctl.core.settings import Limits
from agentctl.core.supervision import Gate, Leave
from agentctl.models.choice import ModelChoice
from agentctl.models.unsupervised import NoSupervisor
from agentctl.runtime.actors import Prompt
from agentctl.runtime.deadline import Deadline
from agentctl.tools.rules import Rules
from agentctl.tools.workbench import StepToolbox


class Unattended(NoSupervisor):
    """Grants what the rules cover and nothing else."""

    turns: Sequence[Turn] = ()

    def __init__(self, rules: Rules, on_refusal: Callable[[Leave], None] | None = None) -> None:
        self._rules = rules
        self._on_refusal = on_refusal
        self.tool_turns: list[Usage] = []
        """What each turn that called tools has used."""

    async def permit(self, leave: Leave) -> bool:
        granted = self._rules.covers(leave)
        if not granted and self._on_refusal:
            self._on_refusal(leave)
        return granted

    def keep_turn(self, turn: Turn) -> None:
        self.tool_turns.append(turn.usage)

    def keeping(self, toolbox: StepToolbox) -> Toolbox:
        return toolbox

    def prompt(
        self, text: str, model: ModelChoice, limits: Limits, deadline: Deadline, gate: Gate
    ) -> Prompt:
        return Prompt(
            text=text,
            shown=text,
            deadline=deadline,
            model=model,
            with_tools=model.offers_tools,
            max_turns=limits.max_turns or MAX_TURNS,
            max_tokens=limits.max_tokens,
            on_text=lambda _: None,
            gate=gate,
            keeper=self,
        )
