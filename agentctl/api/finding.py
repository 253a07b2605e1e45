"""The six tools that find, vet and register agents, in the current folder's workspace."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict, cast

from agentctl.api.tool import Tool
from agentctl.core.cards import AgentCard, card_of
from agentctl.core.duration import seconds_in
from agentctl.core.errors import AgentNotFound, InvalidInput
from agentctl.runs.opening import project_here
from agentctl.runs.search import matching
from agentctl.runs.search.finder import Finder
from agentctl.runs.search.matching import Capability, Recommendation


class HealthReport(TypedDict):
    agent: str
    status: str
    response_time_ms: float | None
    detail: str


class Registered(TypedDict):
    success: bool
    agent_id: str | None
    agent_name: str | None
    error: str | None


@Tool
def tool_find_agent(query: str) -> AgentCard | None:
    """The agent that best fits a need put in plain words, or None when none fits."""
    return next(iter(tool_list_agents(query, 1)), None)


@Tool
def tool_list_agents(query: str, limit: int = 5) -> list[AgentCard]:
    """The agents that fit a need put in plain words, best first."""
    _check(query, limit)
    with project_here() as project:
        [found] = Finder(project).search([query], limit)
    return [card_of(each.agent) for each in found if not each.weak]


@Tool
def tool_recommend_agents(task: str, limit: int = 5) -> list[Recommendation]:
    """Agents for a task: the best for each of its parts, then others up to `limit`."""
    _check(task, limit)
    with project_here() as project:
        return matching.recommend(Finder(project), task, limit).members


@Tool
def tool_check_agent_capability(
    agent_name: str | AgentCard, required_tasks: Sequence[str]
) -> Capability:
    """Which of some tasks the agent of exactly this name is made for."""
    is_many = isinstance(required_tasks, Iterable) and not isinstance(required_tasks, str)
    tasks = list(required_tasks) if is_many else [cast(str, required_tasks)]
    agent_name = _name_of(agent_name)
    for text in tasks:
        _check(text)
    with project_here() as project:
        try:
            agent = project.catalog().resolve(agent_name).agent
        except AgentNotFound:
            return matching.no_such_agent(agent_name, tasks)
        return matching.capability(Finder(project, [agent]), agent, tasks)


@Tool
def tool_check_agent_health(agent_name: str | AgentCard) -> HealthReport:
    """Probes the agent of exactly this name. It spends no tokens."""
    from agentctl.api.threads import in_own_thread
    from agentctl.runs.remote.health import check_health

    def probe() -> HealthReport:
        with project_here() as project:
            health = check_health(project, name)
        return {
            "agent": health.agent,
            "status": health.status,
            "response_time_ms": health.response_time_ms,
            "detail": health.detail,
        }

    name = _name_of(agent_name)
    # A thread of its own, since the caller's may have a running event loop.
    return in_own_thread(probe).result()


@Tool
def tool_register_agent(
    card: Mapping[str, Any] | AgentCard, ttl: float | str | None = None
) -> Registered:
    """Adds an agent on another machine, by its card. `ttl` is seconds, or such as `1h`."""
    from agentctl.runs.remote.remotes import register

    try:
        if ttl is None and isinstance(card, Mapping):
            ttl = card.get("ttl")
        seconds = None if ttl is None else seconds_in("`ttl`", ttl)
        with project_here() as project:
            known = card_of(register(project, card, ttl=seconds))
    except InvalidInput as error:
        return {"success": False, "agent_id": None, "agent_name": None, "error": str(error)}
    return {"success": True, "agent_id": known.id, "agent_name": known.name, "error": None}


def _name_of(agent: str | AgentCard) -> str:
    """What one tool finds can be handed to the next."""
    name = agent.name if isinstance(agent, AgentCard) else agent
    _check(name)
    return name


def _check(text: object, limit: object = 1) -> None:
    if not isinstance(text, str):
        raise InvalidInput(f"Expected text, and got {type(text).__name__}.")
    if not (isinstance(limit, int) and limit > 0):
        raise InvalidInput(f"`limit` must be a whole number above 0; got {limit!r}.")
