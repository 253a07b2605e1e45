"""`stats`."""

from typing import Annotated

import typer

from agentctl.cli import output
from agentctl.cli.shared import (
    Json,
    complete_agent,
    open_up_to_date,
)
from agentctl.core.errors import InvalidInput


def stats(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="One agent.", autocompletion=complete_agent),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option("--since", metavar="TIME", help="Only since then: 12h, 30d, a date."),
    ] = None,
    claude: Annotated[
        bool, typer.Option("--claude", help="Claude Code's own calls, from its transcripts.")
    ] = False,
    unused: Annotated[
        str | None,
        typer.Option("--unused", metavar="TIME", help="Agents not called for this long."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show each agent's calls, pass rate, cost, time and trend.

    Example: agentctl stats --since 30d
    """
    from agentctl.runs.clock import parse_since

    if unused is not None:
        if name or since:
            raise InvalidInput(
                "--unused looks at all agents, and takes its own length of time.",
                "Leave out NAME and --since: `agentctl stats --unused 30d`.",
            )
        _unused_agents(parse_since(unused, "--unused"), as_json)
    else:
        (_claude_stats if claude else _own_stats)(name, parse_since(since) if since else 0, as_json)


def _own_stats(name: str | None, since: float, as_json: bool) -> None:
    from agentctl.cli.views.stats import show_stats, stats_json
    from agentctl.runs.evidence.trends import Trends
    from agentctl.runs.stats import agent_stats

    project = open_up_to_date()
    rows = agent_stats(project, name, since)
    trends = Trends.since(project.journal.tallies, since)
    if as_json:
        output.as_json_rows(stats_json(row, trends) for row in rows)
    elif rows:
        show_stats(rows, trends)
    else:
        output.say(f"No agent has been called here{' in that time' if since else ' yet'}.")


def _claude_stats(name: str | None, since: float, as_json: bool) -> None:
    from agentctl.cli.views import usage
    from agentctl.runs.stats import claude_stats

    project = open_up_to_date()
    folder = project.catalog().claude_folders.transcripts
    with usage.read_with_progress(folder) as store:
        rows, coverage = claude_stats(project, store, name, since), store.coverage()
    if as_json:
        output.as_json([usage.claude_json(row) for row in rows])
    elif rows:
        usage.show_claude_stats(rows)
    else:
        output.say(f"No sub-agent call is on record{' in that time' if since else ''}.")
    usage.show_coverage(coverage, folder)


def _unused_agents(since: float, as_json: bool) -> None:
    from agentctl.cli.views import usage
    from agentctl.runs.unused import unused_agents

    project = open_up_to_date()
    catalog = project.catalog()
    folder = catalog.claude_folders.transcripts
    with usage.read_with_progress(folder) as store:
        rows, coverage = unused_agents(project, catalog, store, since), store.coverage()
    if as_json:
        output.as_json([usage.unused_json(row) for row in rows])
    elif rows:
        usage.show_unused(rows)
    else:
        output.say("No agent of yours went unused in that time.")
    usage.show_coverage(coverage, folder)
    usage.show_reach(project.journal.calls.earliest(), coverage.earliest, since)
    if problem := catalog.registry_error():
        output.warn(f"{problem.message} {problem.hint}")
