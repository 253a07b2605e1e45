"""`ps`, `stop` and `policy`: they act on runs in other processes."""

from typing import Annotated

import typer

from agentctl.cli import output
from agentctl.cli import run_flags as flags
from agentctl.cli.flag_sets import takes
from agentctl.cli.shared import (
    Json,
    RunId,
    complete_run,
    open_project,
)
from agentctl.cli.temporal_flags import TEMPORAL
from agentctl.core.errors import AgentctlError, InvalidInput

_NOTHING = "No run is under way, paused or interrupted."
_WATCH_SECONDS = 0.5


@takes(TEMPORAL)
def ps(
    ctx: typer.Context,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep it up to date.")] = False,
    with_failed: Annotated[bool, typer.Option("--all", "-a", help="Failed runs too.")] = False,
    as_json: Json = False,
) -> None:
    """Show unfinished runs, and what their agents are doing."""
    from agentctl.cli.distant import Distant
    from agentctl.cli.views.activity import activity_json, activity_lines, warning_lines
    from agentctl.cli.views.tables import show_lines, watch_lines
    from agentctl.runs.activity import Activities, Activity

    if watch and as_json:
        raise InvalidInput("--json prints one value, so it cannot --watch.", "Call it in a loop.")
    project = open_project()
    activities, distant = Activities(project), Distant(project, ctx, is_quiet=watch)

    def now() -> list[Activity]:
        project.look_again()
        distant.refresh().tell_what_waits()
        return activities.now(with_failed=with_failed, in_flight=distant.in_flight)

    def lines() -> list[str]:
        return activity_lines(found) if (found := now()) else []

    if as_json:
        output.as_json([activity_json(each) for each in now()])
    elif watch:
        watch_lines(
            lambda: [*(lines() or [_NOTHING]), *warning_lines(distant.warnings)], _WATCH_SECONDS
        )
    elif table := lines():
        show_lines(table)
    else:
        output.say(_NOTHING)


@takes(TEMPORAL)
def stop(
    ctx: typer.Context,
    run_id: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUN]", help="An id, its start, or last.", autocompletion=complete_run
        ),
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Every running one here.")] = False,
    as_json: Json = False,
) -> None:
    """Stop a run and its child processes. It can be resumed."""
    from agentctl.cli.distant import Distant
    from agentctl.runs.history import find_run, live_runs
    from agentctl.runs.stopping import stop_runs

    if every == bool(run_id):
        raise InvalidInput("Name one run, or give --all.", "`agentctl ps` lists them.")
    project = open_project()
    distant = Distant(project, ctx).refresh(run_id)
    runs = [find_run(project, run_id)] if run_id else live_runs(project)
    links = {run.id: link for run in runs if (link := distant.open_link(run))}
    if run_id and runs[0].status not in (("running", "paused") if links else ("running",)):
        raise AgentctlError(f"Run {runs[0].id} is not running: it is {runs[0].status}.")
    stopped = stop_runs(project, [run for run in runs if run.id not in links])
    if links:
        distant.watch.stop(list(links.values()))
        stopped += [find_run(project, run) for run in links]
    if as_json:
        output.as_json([{"run": run.id, "status": run.status} for run in stopped])
        return
    for run in stopped:
        way_on = "" if run.status == "completed" else f" Go on with: agentctl resume {run.id}"
        output.result(
            f"Run {run.id} {'stopped' if run.status == 'interrupted' else run.status}.{way_on}"
        )
    if not stopped:
        output.say("Nothing is running.")


@takes(flags.limits("budget", "token_budget", "rate", "timeout"), TEMPORAL)
def policy(
    ctx: typer.Context,
    run_id: RunId,
    as_json: Json = False,
) -> None:
    """Show or change the limits of a live or paused run.

    Example: agentctl policy last --budget 5
    """
    from agentctl.cli.distant import Distant
    from agentctl.core.settings import Limits
    from agentctl.runs.history import find_run
    from agentctl.runs.live_limits import set_policy, store_limits

    project = open_project()
    distant = Distant(project, ctx).refresh(run_id)
    run, newer = find_run(project, run_id), flags.limits_from(ctx)
    if newer != Limits() and run.status != "completed" and (link := distant.open_link(run)):
        distant.watch.set_limits(link, newer)
        limits = store_limits(project, run, newer)
    else:
        limits = set_policy(project, run, newer)
    shown = {
        "rate": limits.rate,
        "timeout": limits.seconds,
        "budget": limits.budget,
        "tokenBudget": limits.token_budget,
    }
    if as_json:
        output.as_json({"run": run.id, **shown})
    else:
        output.result(f"Run {run.id}: {limits.describe()}")
