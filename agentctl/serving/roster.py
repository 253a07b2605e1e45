"""What a server offers. It is settled at the start, and no later edit of a file changes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from agentctl.core.agent import AgentSpec
from agentctl.core.cards import card_of
from agentctl.core.errors import InvalidInput
from agentctl.core.model import Delegation, ModelError
from agentctl.models.choice import ModelChoice
from agentctl.models.claude_code.reach import Reach
from agentctl.runs.choices import model_for
from agentctl.runs.limits import RunLimits
from agentctl.runs.options import Options
from agentctl.runs.project import Project
from agentctl.runtime.policy import Policy
from agentctl.serving.granting import served_tools
from agentctl.tools.path_scopes import real_path
from agentctl.tools.rules import NETWORK


@dataclass(frozen=True)
class Served:
    name: str
    """As it stands in the agent's address."""
    spec: AgentSpec
    model: ModelChoice
    tools: tuple[str, ...]

    @property
    def confined(self) -> AgentSpec:
        return msgspec.structs.replace(self.spec, tools=self.tools)


@dataclass(frozen=True)
class Roster:
    project: Project
    agents: list[Served]
    options: Options

    @classmethod
    def choose(
        cls, project: Project, names: Sequence[str] | None, model: str | None, options: Options
    ) -> "Roster":
        """None for `names` takes every agent of this machine."""
        limits = RunLimits(options.limits, project)
        agents = []
        for name, spec in _by_name(project, names).items():
            try:
                choice = model_for(project, spec, model)
                for own in (limits.of_run, limits.of_agent(spec)):
                    limits.check_budget(Policy(own), [choice.ref])
                tools = served_tools(spec, options.allow) if choice.offers_tools else ()
                if choice.delegates:
                    _check_delegation(spec, tools, project)
            except (InvalidInput, ModelError) as error:
                message = f"{name} cannot be served: {error.message}"
                raise InvalidInput(message, error.hint) from None
            agents.append(Served(name, spec, choice, tools))
        return cls(project, agents, options)

    def check_out_of_reach(self, key_file: Path) -> None:
        folders = (self.project.workspace.root, *map(Path, self.options.add_dirs))
        is_inside = any(real_path(key_file).is_relative_to(real_path(f)) for f in folders)
        if is_inside and any(agent.tools for agent in self.agents):
            raise InvalidInput(
                f"The key file {key_file} lies where the agents' tools can reach it.",
                "Move it out of the workspace, and out of any --add-dir.",
            )

    def warnings(self) -> Iterator[str]:
        yield from dict.fromkeys(note for agent in self.agents for note in agent.model.notes)
        if self.project.settings.allow or self.project.settings.add_dirs:
            yield "`allow` and `add_dirs` in the settings do not hold for served agents."
        for rule in self.options.allow:
            is_used = any(served_tools(agent.spec, [rule]) and agent.tools for agent in self.agents)
            if not is_used and rule != NETWORK.tool:
                yield f"--allow {rule} gives nothing: no served agent has that among its tools."


def _by_name(project: Project, names: Sequence[str] | None) -> dict[str, AgentSpec]:
    catalog = project.catalog()
    written = [card_of(spec).name for spec in catalog.agents()] if names is None else names
    named: dict[str, AgentSpec] = {}
    for spec in (project.resolve(name, catalog).agent for name in written):
        if spec.remote and names is None:
            continue
        if spec.remote:
            raise InvalidInput(
                f"{spec.name} is a remote agent, which cannot be served from here.",
                "Register it where it is needed, from its own address.",
            )
        name = card_of(spec).name
        if named.setdefault(name, spec).id != spec.id:
            raise InvalidInput(
                f"{named[name].id} and {spec.id} would both be served as {name}.",
                "Leave one out, or rename it.",
            )
    return named


def _check_delegation(spec: AgentSpec, tools: tuple[str, ...], project: Project) -> None:
    """Raises what every call would, if Claude Code cannot keep to these tools."""
    Reach(
        Delegation(
            tools=tools,
            disallowed_tools=spec.disallowed_tools,
            rules=tuple,
            root=str(project.workspace.root),
            extra_dirs=(),
        )
    )
