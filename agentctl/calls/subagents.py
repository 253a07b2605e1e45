"""Where a caller gets the definitions and models of the agents that it delegates to."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from typing import Protocol

import msgspec

from agentctl.catalog.catalog import Catalog
from agentctl.core.agent import AgentSpec
from agentctl.core.events import Callee
from agentctl.core.settings import Limits
from agentctl.core.subagents import find_subagent
from agentctl.models.selection import ModelChoice
from agentctl.project.project import Project
from agentctl.project.subagents import callable_agents


class Subagents(Protocol):
    """Each method raises `InvalidInput` if the agent cannot be called."""

    async def find(self, name: str) -> AgentSpec: ...

    async def model_for(self, agent: AgentSpec) -> ModelChoice:
        """For an agent that names a model. The others run on their caller's."""

    async def limits_for(self, agent: AgentSpec) -> Limits | None:
        """Its timeout, turns and answer cap, if the caller cannot work them out itself."""


class CatalogSubagents(msgspec.Struct, dict=True):
    """A run's `own` agents, and those of the project's catalog."""

    project: Project
    own: Sequence[AgentSpec]
    choose_model: Callable[[AgentSpec], Awaitable[ModelChoice]]

    @cached_property
    def _catalog(self) -> Catalog:
        return self.project.catalog()

    @cached_property
    def _agents(self) -> list[AgentSpec]:
        return callable_agents(self._catalog, self.own)

    async def find(self, name: str) -> AgentSpec:
        agent = find_subagent(name, self._agents)
        # Resolving refuses a name that two files share, or that a broken file was meant to have.
        return agent if agent in self.own else self._catalog.resolve(agent.id).agent

    def is_unchanged(self, child: Callee) -> bool:
        """Whether a call to this agent's name would get the same version today."""
        return any(each.id == child.id and each.version == child.version for each in self._agents)

    async def model_for(self, agent: AgentSpec) -> ModelChoice:
        return await self.choose_model(agent)

    async def limits_for(self, agent: AgentSpec) -> None:
        return None
