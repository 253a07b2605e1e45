"""`recommend` and `can`."""

from typing import Annotated

import typer

from agentctl.cli import output
from agentctl.cli.shared import (
    AgentName,
    Json,
    Keywords,
    Limit,
    open_project,
)
from agentctl.core.errors import ExitCode


def recommend(
    words: Annotated[list[str], typer.Argument(metavar="TASK", help="In plain words.")],
    limit: Limit = 5,
    keywords: Keywords = False,
    as_json: Json = False,
) -> None:
    """Recommend an agent for each part of a task.

    Near matches fill the list up to --limit.

    Example: agentctl recommend "audit the API, then write release notes"
    """
    from agentctl.cli.views.indexing import shown_finder
    from agentctl.cli.views.matching import show_team
    from agentctl.runs.search import matching

    with shown_finder(open_project(), keywords=keywords) as finder:
        team = matching.recommend(finder, " ".join(words), limit)
    if as_json:
        output.as_json([{**each, "agent": each["agent"].to_dict()} for each in team.members])
    elif team.members:
        show_team(team)
    for part in team.uncovered:
        output.warn(f"No agent fits {output.one_line(part, 100)!r}.")


def can(
    name: AgentName,
    tasks: Annotated[list[str], typer.Argument(metavar="TASK...", help="Each in its own quotes.")],
    keywords: Keywords = False,
    as_json: Json = False,
) -> None:
    """Say which of some tasks an agent is made for.

    Exits with 1 unless it is made for all.

    Example: agentctl can sql-reviewer "find table locks" "write CSS"
    """
    from agentctl.cli.views.indexing import shown_finder
    from agentctl.cli.views.matching import show_capability
    from agentctl.core.errors import AgentNotFound
    from agentctl.runs.search import matching

    project = open_project()
    try:
        agent = project.resolve(name).agent
    except AgentNotFound:
        if as_json:
            output.as_json(matching.no_such_agent(name, tasks))
        raise
    with shown_finder(project, [agent], keywords=keywords) as finder:
        answer = matching.capability(finder, agent, tasks)
    if as_json:
        output.as_json(answer)
    else:
        show_capability(answer, tasks)
    if not answer["has_all_capabilities"]:
        raise typer.Exit(ExitCode.FAILED)
