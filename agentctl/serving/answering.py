"""Calls served agents: the crew, gate and tools of a run, with nobody to ask."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

import msgspec

from agentctl.core.errors import BudgetExceeded, InvalidInput
from agentctl.core.events import Outcome
from agentctl.core.model import ModelError, Usage
from agentctl.core.settings import Limits
from agentctl.core.text import well_formed
from agentctl.models.remote.signing import KEY_VARIABLE, Key
from agentctl.runs.equipment import Equipment
from agentctl.runs.limits import RunLimits
from agentctl.runs.lone_calls import flow_label, record_call
from agentctl.runs.project import Project
from agentctl.runs.secrets import Secrets
from agentctl.runs.standing_crew import StandingCrew
from agentctl.runs.unattended import Unattended
from agentctl.runtime.handling import Done
from agentctl.runtime.member import Member
from agentctl.serving.roster import Roster, Served
from agentctl.tools.environment import redacted

# Nobody watches a server, so a call that hangs must give up its place by itself.
DEFAULT_SECONDS = 600

Log = Callable[[str], None]


class Answerer:
    """Made inside the event loop that it is used from."""

    def __init__(self, roster: Roster, key: Key | None, log: Log) -> None:
        project, options = roster.project, roster.options
        self._roster = roster
        self._log = log
        self._env = {name: value for name, value in project.env.items() if name != KEY_VARIABLE}
        self._secrets = Secrets({KEY_VARIABLE: key.secret} if key else {}, self._env)
        keyless = Project(project.workspace, self._env)
        keyless.settings = project.settings
        self._limits = RunLimits(options.limits, project)
        self._equipment = Equipment(keyless, options.allow, options.add_dirs, log)
        self._crew = StandingCrew(keyless, self._equipment, self._limits, log)

    async def prepare(self) -> None:
        """Opens the models, and reads the MCP servers' settings once and for all."""
        for agent in self._roster.agents:
            if missing := self._equipment.workbench.missing_tools(agent.confined):
                self._log(f"{agent.name}: agentctl itself provides no {', '.join(missing)}")
            try:
                await self._crew.models.get(agent.model.ref)
            except ModelError as error:
                message = f"{agent.name} cannot be served: {error.message}"
                raise InvalidInput(message, error.hint) from None

    async def answer(
        self, agent: Served, text: str, on_start: Callable[[], Awaitable[None]]
    ) -> Done:
        """Waits for a free place first. What comes back holds no secret."""
        _, member = enlisted = self._crew.enlist(agent.confined, agent.model.ref)
        async with self._crew.slot(member):
            await on_start()
            began = time.monotonic()
            done = await self._send(agent, text, enlisted)
        seconds, outcome = time.monotonic() - began, done.outcome
        error = outcome.error and self.hide(outcome.error)
        outcome = msgspec.structs.replace(outcome, output=self.hide(outcome.output), error=error)
        done = replace(done, outcome=outcome)
        self._log(
            f"{agent.name}: {outcome.status} in {seconds:.1f}s{f': {error}' if error else ''}"
        )
        flow_label.set("<serve>")
        # A project's journal belongs to the thread that opened it.
        project = Project(self._roster.project.workspace, self._env)
        await asyncio.to_thread(
            record_call, project, agent.spec, self.hide(text), agent.model.ref, done, seconds
        )
        return done

    def hide(self, text: str) -> str:
        return well_formed(redacted(self._secrets.hide(text), self._env))

    async def aclose(self) -> None:
        await self._crew.aclose()

    async def _send(self, agent: Served, text: str, enlisted: tuple[str, Member]) -> Done:
        limits = self._limits.of_step(agent.spec).over(Limits(timeout=DEFAULT_SECONDS))
        keeper = Unattended(
            self._equipment.rules,
            lambda leave: self._log(f"{agent.name}: refused {leave.tool} for {leave.subject}"),
        )
        try:
            return await self._crew.send(enlisted, text, agent.model, limits, keeper)
        except BudgetExceeded as over:
            usage = Usage.total([Usage(cost=0.0), *keeper.tool_turns])
            return Done(Outcome("failed", error=over.message), usage, halts=True)
