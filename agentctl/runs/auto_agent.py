"""Picks the agent for an `auto` step, and the model that it or a child step needs."""

import asyncio
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agentctl.calls.limits import RunLimits
from agentctl.core.agent import AgentSpec
from agentctl.core.errors import AgentctlError
from agentctl.core.events import Notice
from agentctl.flow import plan
from agentctl.flow.host import AgentSelectionRequest, Halted
from agentctl.models.pool import fetch_model
from agentctl.models.selection import ModelChoice
from agentctl.project.ignored import agent_warnings
from agentctl.project.model_selection import ModelAssignments, choose_models, model_key
from agentctl.project.secrets import Secrets
from agentctl.runs.agent_choice import Candidate, Judge, candidates_needed, choose_among
from agentctl.runs.event_bus import EventBus
from agentctl.runs.replay import ReplayState
from agentctl.runs.run import Run

if TYPE_CHECKING:
    from agentctl.project.finder import AgentFinder


class AgentSelector:
    def __init__(
        self,
        run: Run,
        models: ModelAssignments,
        limits: RunLimits,
        bus: EventBus,
        replay: ReplayState,
        secrets: Secrets,
    ) -> None:
        """`models` gains the models of the agents that are chosen."""
        self._run = run
        self._models = models
        self._limits = limits
        self._bus = bus
        self._replay = replay
        self._secrets = secrets
        self._warned: set[AgentSpec] = set()
        self._lock = asyncio.Lock()

    async def select(self, request: AgentSelectionRequest, judge: Judge) -> AgentSpec:
        try:
            if choice := self._replay.chosen_agent(request.key):
                self._bus.notify(choice)
            else:
                request = replace(request, task=self._secrets.hide(request.task))
                candidates = await self._search(request)
                choice = await choose_among(candidates, request, judge, self._replay, self._bus)
                self._bus.publish(choice)
                self._warn_of_ignored(choice.agent)
            async with self._lock:
                await self._prepare_model(choice.agent, request.model)
        except AgentctlError as error:
            raise Halted(f"step {request.key} (auto) cannot start: {error}") from None
        return choice.agent

    async def model_for_child(self, agent: AgentSpec) -> ModelChoice:
        async with self._lock:
            await self._prepare_model(agent, agent.model)
        return self._models[model_key(agent, None)]

    @cached_property
    def _finder(self) -> "AgentFinder":
        from agentctl.project.finder import AgentFinder

        return AgentFinder(self._run.project, self._run.project.catalog().persistent())

    async def _search(self, request: AgentSelectionRequest) -> list[Candidate]:
        limit = candidates_needed(request)
        async with self._lock:
            [found] = await asyncio.to_thread(self._finder.search, [request.task], limit)
        return [Candidate(match.agent, match.score, match.weak) for match in found]

    def _warn_of_ignored(self, agent: AgentSpec) -> None:
        """The run has already done so for the Plan's own agents."""
        if agent not in self._run.plan.agents and agent not in self._warned:
            self._warned.add(agent)
            for text in agent_warnings([agent]):
                self._bus.publish(Notice(text, warning=True))

    async def _prepare_model(self, agent: AgentSpec, model: str | None) -> None:
        run, step = self._run, plan.CallAgent(0, agent.name, [], model)
        alone = plan.Plan(file=run.plan.file, body=plan.Sequence([step]), agents=[agent])
        needed = choose_models(run.project, alone, run.options.forced_model, run.options.models)
        self._limits.check(alone, needed)
        for name in needed.keys() - self._models.keys():
            choice = needed[name]
            if choice.ref not in run.options.models.values():
                self._bus.publish(Notice(f"Model: {choice.with_reason}"))
                await asyncio.to_thread(fetch_model, choice.ref, lambda *_: None)
            self._models[name] = choice
            run.options.models[name] = choice.ref
            run.store_options()
