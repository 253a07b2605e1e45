"""`design`."""

import io
import json
from contextlib import redirect_stdout
from functools import partial
from typing import Annotated

import typer

from agentctl.cli import output
from agentctl.cli import run_flags as flags
from agentctl.cli.flag_sets import takes
from agentctl.cli.shared import (
    Force,
    Json,
    Model,
    Parameters,
    Yes,
    open_project,
)
from agentctl.core.errors import InvalidInput

_GOAL_CHARACTERS = 20_000


@takes(flags.limits("budget", "token_budget", "timeout", "max_tokens"))
def design(
    ctx: typer.Context,
    goal: Annotated[
        str | None, typer.Argument(metavar="[GOAL]", help="What the flow is to achieve.")
    ] = None,
    pattern: Annotated[
        bool, typer.Option("--pattern", help="GOAL is a pattern: write a reusable sub-flow.")
    ] = False,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Write workflows/NAME.flow.")
    ] = None,
    model: Model = None,
    answers: Annotated[
        list[str] | None,
        typer.Option("--answer", metavar="TEXT", help="Tell the designer this, unasked."),
    ] = None,
    yes: Yes = False,
    run: Annotated[bool, typer.Option("--run", help="Run the flow once it is written.")] = False,
    parameters: Parameters = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Have a model write a flow, and the agents that it lacks.

    --model is the designer's, and the run's. --yes alone does not run the flow.

    Example: agentctl design "Review a migration for locks, then fix it"
    """
    from agentctl.cli.dialogues.design import converse, wants_to_run
    from agentctl.cli.dialogues.terminal import abandonable
    from agentctl.cli.dialogues.trust import offer_trust
    from agentctl.cli.launch import launch
    from agentctl.cli.views import designs
    from agentctl.runs.design.consultant import Consultant
    from agentctl.runs.design.designing import FLOW_DESIGNER, PATTERN_DESIGNER, Brief
    from agentctl.runs.design.saving import place_for, save
    from agentctl.runs.options import Options
    from agentctl.runs.parameters import given_values

    project, limits = open_project(), flags.limits_from(ctx)
    given = given_values(parameters or (), project.env)
    asks = output.has_terminal() and not yes
    with abandonable("Nothing was written."):
        goal = _goal(goal, asks)
        path = place_for(project, goal, name, force=force)
        offer_trust(project, asks=asks)
        agent = project.resolve(PATTERN_DESIGNER if pattern else FLOW_DESIGNER).agent
        designer = Consultant(project, agent, model, limits, "<design>", output.warn)
        brief = Brief(goal, project.workspace.display(path), pattern, details=answers or [])
        review = converse(designer, brief, asks=asks and not (answers or pattern))
    flow = review.plan
    assert flow is not None
    save(project, path, review.source.text, force=force)
    if as_json:
        output.say(f"Wrote {review.source.file}")
    else:
        designs.show_design(review, flow)
    designs.show_cautions(review, flow)
    report = designs.design_json(path.stem, review, flow, designer)
    if not (run or (asks and not (pattern or as_json) and wants_to_run())):
        if as_json:
            output.as_json(report)
        elif not pattern:
            needed = (key for key, default in review.parameters.items() if default is None)
            values = "".join(f" -p {key}=..." for key in needed)
            output.say(f"Run it with: agentctl run {path.stem}{values}")
        return
    options = Options(forced_model=model, limits=limits)
    designer.charge_to(options)
    start = partial(launch, ctx, project, review.source, given, options, as_json=as_json)
    if not as_json:
        raise typer.Exit(start())
    # The run's own JSON goes inside the design's, so that there is one value.
    with redirect_stdout(io.StringIO()) as printed:
        code = start()
    output.as_json({**report, "run": json.loads(printed.getvalue())})
    raise typer.Exit(code)


def _goal(given: str | None, asks: bool) -> str:
    from agentctl.cli.dialogues.terminal import ask_until_given

    goal = (given or "").strip()
    if not (goal or asks):
        raise InvalidInput("There is no goal.", 'Write agentctl design "what you want done".')
    if len(goal) > _GOAL_CHARACTERS:
        raise InvalidInput(
            f"The goal is past the limit of {_GOAL_CHARACTERS:,} characters.",
            "Shorten it, and name the files that hold the details.",
        )
    return goal or ask_until_given("What should the flow do?")
