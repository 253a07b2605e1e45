"""`stats`, `runs` and `logs`."""

from typing import Annotated

import typer

from agentctl.cli import output
from agentctl.cli.shared import Json, complete_agent, complete_run, open_project


def stats(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="One agent.", autocompletion=complete_agent),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option("--since", metavar="30d", help="Only since then: 12h, 30d, a date."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Calls, pass rate, tokens, cost and time for each agent.

    Example: agentctl stats --since 30d
    """
    from agentctl.cli.views.runs import show_stats, stats_json
    from agentctl.runs.clock import parse_since
    from agentctl.runs.stats import agent_stats

    rows = agent_stats(open_project(), name, parse_since(since) if since else 0)
    if as_json:
        output.as_json([stats_json(row) for row in rows])
    elif rows:
        show_stats(rows)
    else:
        output.say(f"No agent has been called here{' in that time' if since else ' yet'}.")


def runs(
    limit: Annotated[
        int | None, typer.Option("-n", "--limit", min=1, metavar="N", help="Only the latest N.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List runs, the latest first."""
    from agentctl.cli.views.runs import run_json, show_runs
    from agentctl.runs.history import latest_runs

    project = open_project()
    rows = [(run, project.journal.calls.of_run(run.number)) for run in latest_runs(project, limit)]
    if as_json:
        output.as_json([run_json(*row) for row in rows])
    elif rows:
        show_runs(rows)
    else:
        output.say("Nothing has run here yet.")


def logs(
    run_id: Annotated[
        str,
        typer.Argument(metavar="[RUN]", help="An id, or its start.", autocompletion=complete_run),
    ] = "last",
    follows: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until the run ends.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show every prompt, tool call and answer of a run."""
    from agentctl.cli.views.runs import events_json, run_json, show_log
    from agentctl.runs.history import find_run, follow

    project = open_project()
    run = find_run(project, run_id)
    history = follow(project, run) if follows else project.journal.runs.events(run)
    if as_json:
        events = events_json(history)
        summary = run_json(find_run(project, run.id), project.journal.calls.of_run(run.number))
        output.as_json(summary | {"events": events})
    else:
        show_log(run, history, as_it_happens=follows)
