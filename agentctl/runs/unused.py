"""The agents that nobody has called lately, by all the evidence there is."""

from dataclasses import dataclass
from datetime import datetime

from agentctl.catalog.catalog import Catalog
from agentctl.core.agent import AgentSpec
from agentctl.journal.calls import Tally
from agentctl.journal.claude_calls import ClaudeCalls
from agentctl.runs.project import Project
from agentctl.runs.stats import claude_key
from agentctl.runs.usage import uses


@dataclass(frozen=True)
class Unused:
    agent: AgentSpec
    last: float | None


def unused_agents(
    project: Project, catalog: Catalog, claude: ClaudeCalls, since: float
) -> list[Unused]:
    """Those never called first, then the longest idle."""
    agents = [agent for agent in catalog.agents() if agent.kind != "builtin"]
    ours = project.journal.calls.since(0)
    theirs: dict[str, float] = {}
    for tally in claude.since(0):
        name = claude_key(tally.agent)
        theirs[name] = max(tally.last or 0, theirs.get(name, 0))
    found = []
    for agent, use in zip(agents, uses(project, catalog, agents), strict=True):
        own = ours.get((agent.id, agent.kind), Tally())
        times = (own.last, _registry_time(use.last), theirs.get(claude_key(agent.id)))
        last = max(filter(None, times), default=None)
        if last is None or last < since:
            found.append(Unused(agent, last))
    return sorted(found, key=lambda row: (row.last or 0, row.agent.name.casefold(), row.agent.id))


def _registry_time(written: str | None) -> float | None:
    try:
        return datetime.fromisoformat(written).timestamp() if written else None
    except (ValueError, OverflowError):
        return None  # People write entries by hand, and `"never"` is no time.
