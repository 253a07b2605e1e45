"""The few agents that a designer should know of."""

from collections.abc import Sequence

from agentctl.core.agent import AgentSpec
from agentctl.core.cards import card_of
from agentctl.runs.project import Project
from agentctl.runs.search.finder import Finder
from agentctl.runs.search.matching import MOST_PARTS, parts_of

MOST_OFFERED = 8
_FOR_EACH_PART = 3
_DESCRIPTION_CHARACTERS = 300


def lasting_agents(project: Project) -> list[AgentSpec]:
    """A designer knows the built-in ones already."""
    return [agent for agent in project.catalog().lasting() if agent.kind != "builtin"]


def relevant(finder: Finder, goal: str) -> list[AgentSpec]:
    """Each part's best first, so that one part's near-duplicates do not take every place."""
    results = finder.search([goal, *parts_of(goal)[:MOST_PARTS]], _FOR_EACH_PART)
    ranked = sorted(
        (pair for found in results for pair in enumerate(found) if not pair[1].weak),
        key=lambda pair: (pair[0], -pair[1].score),
    )
    return list(dict.fromkeys(each.agent for _, each in ranked))[:MOST_OFFERED]


def listing(agents: Sequence[AgentSpec]) -> str:
    return "\n".join(
        f"- {card_of(agent).name}: {' '.join(agent.description.split())[:_DESCRIPTION_CHARACTERS]}"
        for agent in agents
    )
