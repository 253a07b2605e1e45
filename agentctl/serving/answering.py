"""Calls served agents: the crew, gate and tools of a run, with nobody to ask."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from agentctl.core.errors import BudgetExceeded, InvalidInput
from agentctl.core.events import Outcome
from agentctl.core.limits import MAX_TURNS
from agentctl.core.model import ModelError, Toolbox, Turn, Usage
from agentctl.core.supervision import Leave
from agentctl.core.text import well_formed
from agentctl.models.pool import ModelPool
from agentctl.models.remote.signing import KEY_VARIABLE, Key
from agentctl.models.unsupervised import NoSupervisor
from agentctl.runs.crew import Crew
from agentctl.runs.limits import RunLimits
from agentctl.runs.lone_calls import flow_label, record_call
from agentctl.runs.project import Project
from agentctl.runs.secrets import Secrets
from agentctl.runtime.actors import Prompt, Surroundings
from agentctl.runtime.deadline import Deadline
from agentctl.runtime.gate import StepGate
from agentctl.runtime.handling import Done
from agentctl.runtime.ids import AgentId
from agentctl.runtime.member import Member
from agentctl.serving.roster import Roster, Served
from agentctl.tools.environment import redacted
from agentctl.tools.rules import Rules
from agentctl.tools.workbench import StepToolbox, Workbench

# Nobody watches a server, so a call that hangs must give up its place by itself.
DEFAULT_SECONDS = 600

Log = Callable[[str], None]


class _RulesOnly(NoSupervisor):
    turns: Sequence[Turn] = ()

    def __init__(self, rules: Rules, on_refusal: Callable[[Leave], None]) -> None:
        self._rules = rules
        self._on_refusal = on_refusal
        self.usages = [Usage(cost=0.0)]

    async def permit(self, leave: Leave) -> bool:
        if not (granted := self._rules.covers(leave)):
            self._on_refusal(leave)
        return granted

    def keep_turn(self, turn: Turn) -> None:
        self.usages.append(turn.usage)

    def keeping(self, toolbox: StepToolbox) -> Toolbox:
        return toolbox


class Answerer:
    """Made inside the event loop that it is used from."""

    def __init__(self, roster: Roster, key: Key | None, log: Log) -> None:
        project, options = roster.project, roster.options
        self._roster = roster
        self._log = log
        self._env = {name: value for name, value in project.env.items() if name != KEY_VARIABLE}
        self._secrets = Secrets({KEY_VARIABLE: key.secret} if key else {}, self._env)
        self._rules = Rules(options.allow)
        self._limits = RunLimits(options.limits, project)
        self._numbers = itertools.count(1)
        root, folders = project.workspace.root, list(map(Path, options.add_dirs))
        model_env = {name: text for name, text in project.model_env.items() if name != KEY_VARIABLE}
        self._around = Surroundings(
            root,
            folders,
            self._env,
            ModelPool(project.settings, model_env, log),
            Workbench(root, folders, self._env, self._rules, project.settings.mcp_servers, log),
            options.allow.copy,
        )
        self._crew = Crew(self._around, self._limits, {})

    async def prepare(self) -> None:
        """Opens the models, and reads the MCP servers' settings once and for all."""
        for agent in self._roster.agents:
            if missing := self._around.workbench.missing_tools(agent.confined):
                self._log(f"{agent.name}: agentctl itself provides no {', '.join(missing)}")
            try:
                await self._around.models.get(agent.model.ref)
            except ModelError as error:
                message = f"{agent.name} cannot be served: {error.message}"
                raise InvalidInput(message, error.hint) from None

    async def answer(
        self, agent: Served, text: str, on_start: Callable[[], Awaitable[None]]
    ) -> Done:
        """Waits for a free place first. What comes back holds no secret."""
        kind, member = self._crew.enlist(agent.confined, agent.model.ref)
        async with self._crew.slot(member):
            await on_start()
            began = time.monotonic()
            done = await self._send(agent, text, AgentId(kind, str(next(self._numbers))), member)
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
        await self._crew.runtime.close()
        await self._around.workbench.aclose()
        await self._around.models.aclose()

    async def _send(self, agent: Served, text: str, recipient: AgentId, member: Member) -> Done:
        crew, limits = self._crew, self._limits.of_step(agent.spec)
        deadline = Deadline(limits.seconds or DEFAULT_SECONDS, member.wait)
        keeper = _RulesOnly(
            self._rules,
            lambda leave: self._log(f"{agent.name}: refused {leave.tool} for {leave.subject}"),
        )
        policies = [member.policy, crew.policy]
        prompt = Prompt(
            text=text,
            shown=text,
            deadline=deadline,
            model=agent.model,
            with_tools=bool(agent.tools),
            max_turns=limits.max_turns or MAX_TURNS,
            max_tokens=limits.max_tokens,
            on_text=lambda _: None,
            gate=StepGate(crew.traffic, policies, agent.model.ref, deadline, payers=[member]),
            keeper=keeper,
        )
        try:
            done: Done = await crew.runtime.call(prompt, recipient)
        except BudgetExceeded as over:
            outcome = Outcome("failed", error=over.message)
            return Done(outcome, Usage.total(keeper.usages), halts=True)
        finally:
            crew.runtime.forget(recipient)
        return done
