"""A crew that belongs to no run, and takes one prompt after another."""

import itertools
from collections.abc import Callable

from agentctl.core.settings import Limits
from agentctl.models.choice import ModelChoice
from agentctl.models.pool import ModelPool
from agentctl.runs.crew import Crew
from agentctl.runs.equipment import Equipment
from agentctl.runs.limits import RunLimits
from agentctl.runs.project import Project
from agentctl.runs.unattended import Unattended
from agentctl.runtime.deadline import Deadline
from agentctl.runtime.gate import StepGate
from agentctl.runtime.handling import Done
from agentctl.runtime.ids import AgentId
from agentctl.runtime.member import Member


class StandingCrew(Crew):
    """Made inside the event loop that it is used from. Its calls share one rate and budget."""

    def __init__(
        self, project: Project, equipment: Equipment, limits: RunLimits, warn: Callable[[str], None]
    ) -> None:
        self.models = ModelPool(project.settings, project.model_env, warn)
        self._equipment = equipment
        self._numbers = itertools.count(1)
        super().__init__(equipment.surroundings(self.models), limits, {})

    async def send(
        self,
        enlisted: tuple[str, Member],
        text: str,
        model: ModelChoice,
        limits: Limits,
        keeper: Unattended,
    ) -> Done:
        """The caller holds a `slot`. A failed call is an answer; a spent budget raises."""
        kind, member = enlisted
        deadline = Deadline(limits.seconds, member.wait)
        policies = [member.policy, self.policy]
        gate = StepGate(self.traffic, policies, model.ref, deadline, payers=[member])
        prompt = keeper.prompt(text, model, limits, deadline, gate)
        recipient = AgentId(kind, str(next(self._numbers)))
        try:
            done: Done = await self.runtime.call(prompt, recipient)
        finally:
            self.runtime.forget(recipient)
        return done

    async def aclose(self) -> None:
        await self.runtime.close()
        await self._equipment.workbench.aclose()
        await self.models.aclose()
