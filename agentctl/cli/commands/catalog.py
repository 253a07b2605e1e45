"""`list`, `show` and `resolve`."""

from typing import Annotated, Literal

import typer

from agentctl.cli import output
from agentctl.cli.shared import AgentName, Json, open_project


def list_(
    kind: Annotated[
        Literal["permanent", "temp", "builtin", "plugin"] | None,
        typer.Option("--kind", help="Only agents of this kind."),
    ] = None,
    sort: Annotated[
        Literal["name", "usage", "recent"], typer.Option("--sort", help="The order.")
    ] = "name",
    as_json: Json = False,
) -> None:
    """List the agents that flows can use.

    Example: agentctl list --kind permanent --sort usage
    """
    from agentctl.cli.views.agents import agent_json, show_agents
    from agentctl.runs.usage import uses

    project = open_project()
    catalog = project.catalog()
    agents = [agent for agent in catalog.agents() if kind in (None, agent.kind)]
    agents.sort(key=lambda agent: (agent.name.casefold(), agent.id))
    rows = list(zip(agents, uses(project, catalog, agents), strict=True))
    if sort != "name":
        rows.sort(
            key=lambda row: row[1].count if sort == "usage" else row[1].last or "", reverse=True
        )
    if as_json:
        output.as_json([agent_json(*row) for row in rows])
    elif rows:
        show_agents(rows)
    else:
        output.say(f"There are no {kind} agents here.")
    for problem in catalog.problems():
        output.warn(problem)


def show(name: AgentName, as_json: Json = False) -> None:
    """Show one agent, with its prompt."""
    from agentctl.cli.views.agents import agent_json, show_agent
    from agentctl.runs.usage import uses

    project = open_project()
    catalog = project.catalog()
    agent = project.resolve(name, catalog).agent
    [use] = uses(project, catalog, [agent])
    if as_json:
        output.as_json(agent_json(agent, use) | {"prompt": agent.prompt})
    else:
        show_agent(agent, use, project.workspace)
    if problem := catalog.registry_error():
        output.warn(f"{problem.message} {problem.hint}")


def resolve(name: AgentName, as_json: Json = False) -> None:
    """Say which agent a name means, and why."""
    from agentctl.cli.views.agents import agent_json, show_resolution
    from agentctl.runs.usage import uses

    project = open_project()
    catalog = project.catalog()
    found = project.resolve(name, catalog)
    if as_json:
        [use] = uses(project, catalog, [found.agent])
        shadows = [{"id": each.id, "kind": each.kind, "path": each.path} for each in found.shadowed]
        output.as_json(agent_json(found.agent, use) | {"reason": found.reason, "shadows": shadows})
    else:
        show_resolution(name, found, project.workspace)
    if problem := catalog.registry_error():
        output.warn(f"{problem.message} {problem.hint}")
