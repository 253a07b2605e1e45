"""Puts prompts to agents outside a run. Nothing is granted, asked of a person or journalled."""

import asyncio
import itertools
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from agentctl.core.agent import AgentSpec
from agentctl.core.errors import AgentctlError
from agentctl.core.limits import MAX_TURNS
from agentctl.core.model import Toolbox, Turn
from agentctl.core.settings import Limits
from agentctl.core.text import well_formed
from agentctl.models.choice import ModelChoice, choose_model
from agentctl.models.pool import ModelPool
from agentctl.models.unsupervised import NoSupervisor
from agentctl.runs.crew import Crew
from agentctl.runs.limits import RunLimits
from agentctl.runs.project import Project
from agentctl.runs.remote.access import remote_choice
from agentctl.runtime.actors import Prompt, Surroundings
from agentctl.runtime.deadline import Deadline
from agentctl.runtime.gate import StepGate
from agentctl.runtime.handling import Done
from agentctl.runtime.ids import AgentId
from agentctl.runtime.policy import Policy
from agentctl.tools.grants import grant_for
from agentctl.tools.rules import Rules
from agentctl.tools.workbench import StepToolbox, Workbench

_READERS = ("Read", "Glob", "Grep")

Warn = Callable[[str], None]


@dataclass(frozen=True)
class Asked:
    done: Done
    seconds: float


def model_for(project: Project, agent: AgentSpec, forced: str | None) -> ModelChoice:
    """An embedded one must go through `fetch_model` before it is asked."""
    if agent.remote:
        return remote_choice(project, agent)
    return choose_model(
        forced=forced, requested=agent.model, settings=project.settings, env=project.model_env
    )


def reading_tools(agent: AgentSpec) -> tuple[str, ...]:
    """Those of its own tools that change nothing, with their patterns."""
    entries: list[str] = []
    for tool in _READERS:
        if grant := grant_for(agent, tool):
            entries += [tool] if grant.only is None else [f"{tool}({only})" for only in grant.only]
    return tuple(entries)


class _Forgetful(NoSupervisor):
    turns: Sequence[Turn] = ()

    def keep_turn(self, turn: Turn) -> None:
        pass

    def keeping(self, toolbox: StepToolbox) -> Toolbox:
        return toolbox


class Asker:
    """Made inside the event loop that it is used from. Its calls share one rate and budget."""

    def __init__(self, project: Project, flags: Limits, warn: Warn) -> None:
        settings, env = project.settings, project.env
        root, folders = project.workspace.root, list(map(Path, settings.add_dirs))
        self._limits = RunLimits(flags, project)
        self._numbers = itertools.count(1)
        models = ModelPool(settings, project.model_env, warn)
        workbench = Workbench(root, folders, env, Rules([]), settings.mcp_servers, warn)
        self._around = Surroundings(root, folders, env, models, workbench, tuple)
        self._crew = Crew(self._around, self._limits, {})

    async def load(self, model: ModelChoice) -> None:
        """So that no call's time includes it. What goes wrong here, the first call reports."""
        with suppress(AgentctlError):
            await self._around.models.get(model.ref)

    async def ask(
        self,
        agent: AgentSpec,
        prompt: str,
        model: ModelChoice,
        *,
        may_read: bool = False,
        max_tokens: int | None = None,
    ) -> Asked:
        """A failed call is an answer; a budget that it cannot keep or fit raises.

        `max_tokens` holds where the flags, the agent and the settings set no cap.
        """
        crew, limits = self._crew, self._limits.of_step(agent)
        confined = msgspec.structs.replace(agent, tools=reading_tools(agent) if may_read else ())
        kind, member = crew.enlist(confined, model.ref)
        policies: list[Policy] = [member.policy, crew.policy]
        for policy in policies:
            self._limits.check_budget(policy, [model.ref])
        deadline = Deadline(limits.seconds, member.wait)
        text = well_formed(prompt)
        message = Prompt(
            text=text,
            shown=text,
            model=model,
            with_tools=model.offers_tools,
            max_turns=limits.max_turns or MAX_TURNS,
            max_tokens=limits.max_tokens or max_tokens,
            on_text=lambda _: None,
            gate=StepGate(crew.traffic, policies, model.ref, deadline, payers=[member]),
            keeper=_Forgetful(),
            deadline=deadline,
        )
        recipient = AgentId(kind, str(next(self._numbers)))
        async with crew.slot(member):
            began = time.monotonic()
            try:
                done: Done = await crew.runtime.call(message, recipient)
            finally:
                crew.runtime.forget(recipient)
        outcome = msgspec.structs.replace(done.outcome, output=well_formed(done.outcome.output))
        return Asked(replace(done, outcome=outcome), time.monotonic() - began)

    async def aclose(self) -> None:
        await self._crew.runtime.close()
        await self._around.workbench.aclose()
        await self._around.models.aclose()


class BlockingAsker:
    """For a thread with no event loop. Models stay open between calls, until `close`."""

    def __init__(self, project: Project, flags: Limits, warn: Warn) -> None:
        async def start() -> Asker:
            return Asker(project, flags, warn)

        self._runner = asyncio.Runner()
        self._asker = self._runner.run(start())

    def ask(
        self,
        agent: AgentSpec,
        prompt: str,
        model: ModelChoice,
        *,
        may_read: bool = False,
        max_tokens: int | None = None,
    ) -> Asked:
        return self._runner.run(
            self._asker.ask(agent, prompt, model, may_read=may_read, max_tokens=max_tokens)
        )

    def close(self) -> None:
        with self._runner:
            self._runner.run(self._asker.aclose())
