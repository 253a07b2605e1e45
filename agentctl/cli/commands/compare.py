"""`compare`."""

from contextlib import ExitStack
from itertools import count
from typing import TYPE_CHECKING, Annotated

import typer

from agentctl.cli import output, run_flags
from agentctl.cli.flag_sets import takes
from agentctl.cli.shared import (
    AgentName,
    Json,
    Yes,
    complete_agent,
    open_up_to_date,
)
from agentctl.core.errors import AgentctlError, ExitCode, InvalidInput

if TYPE_CHECKING:
    from agentctl.core.settings import Limits
    from agentctl.runs.compare.comparison import Comparison
    from agentctl.runs.project import Project

_MOST_PROMPTS = 1000


@takes(run_flags.limits("budget", "token_budget", "timeout", "max_turns", "max_tokens"))
def compare(
    ctx: typer.Context,
    name: AgentName,
    against: Annotated[
        str | None,
        typer.Option(
            "--against",
            metavar="VERSION|AGENT",
            help="By default, the last other version that ran.",
            autocompletion=complete_agent,
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            "--model", metavar="MODEL", help="Try it on this model; with --against, both sides."
        ),
    ] = None,
    prompts: Annotated[
        int,
        typer.Option(
            "--limit",
            "-n",
            min=1,
            max=_MOST_PROMPTS,
            metavar="N",
            help="How many prompts to replay.",
        ),
    ] = 5,
    judge: Annotated[
        str | None,
        typer.Option("--judge", metavar="MODEL", help="Have a model say which answer is better."),
    ] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Replay an agent's prompts on an edit, model or other agent.

    Example: agentctl compare sql-reviewer --model haiku --judge sonnet
    """
    from agentctl.cli.views.compare import comparison_json, show_comparison, show_forecast
    from agentctl.runs.compare.comparison import prepare
    from agentctl.runs.compare.forecast import caveats, check_budget, forecast

    project, limits = open_up_to_date(), run_flags.limits_from(ctx)
    comparison = prepare(project, name, count=prompts, against=against, model=model, judge=judge)
    check_budget(project, comparison, limits)
    ahead, notes = forecast(project, comparison), list(caveats(comparison))
    show_forecast(comparison, ahead, notes)
    if ahead.calls and not (yes or _agreed()):
        raise AgentctlError("Nothing was called.")
    try:
        _replay(project, comparison, limits)
    except KeyboardInterrupt:
        comparison.stopped = "Interrupted. A call that was under way may be billed too."
        code = ExitCode.INTERRUPTED
    else:
        is_whole = not comparison.stopped and any(case.pair for case in comparison.cases)
        code = ExitCode.DONE if is_whole else ExitCode.FAILED
    if as_json:
        output.as_json(comparison_json(comparison, ahead, notes))
    else:
        show_comparison(comparison)
    if comparison.stopped:
        output.warn(f"The comparison is not complete. {comparison.stopped}")
    raise typer.Exit(code)


def _agreed() -> bool:
    from agentctl.cli.dialogues.terminal import abandonable, confirm

    if not output.has_terminal():
        raise InvalidInput("There is no terminal to ask on, so nothing was called.", "Add --yes.")
    with abandonable("Nothing was called."):
        return confirm("Go on?", default=True)


def _replay(project: "Project", comparison: "Comparison", limits: "Limits") -> None:
    from agentctl.cli.views.bar import Bar
    from agentctl.cli.views.downloads import fetch_models
    from agentctl.runs.compare.replay import replay

    if not comparison.choices:
        return
    fetch_models(choice.ref for choice in comparison.choices)
    with ExitStack() as stack:
        bar, done = Bar(stack), count()

        def advance() -> None:
            bar.update("Comparing", next(done), len(comparison.cases))

        advance()
        replay(project, comparison, limits, output.warn, advance)
