"""`design`."""

import io
import json
from contextlib import redirect_stdout
from functools import partial
from typing import Annotated

import typer

from agentctl.cli import output
from agentctl.cli.flags import LimitFlags, TemporalFlags, with_flags
from agentctl.cli.shared import Force, Json, Model, ParameterFiles, Parameters, Yes, open_project
from agentctl.core.errors import InvalidInput

_MAX_GOAL_LENGTH = 20_000


@with_flags
def design(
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
    parameter_files: ParameterFiles = None,
    force: Force = False,
    as_json: Json = False,
    *,
    limit_flags: Annotated[LimitFlags, "budget", "token_budget", "timeout", "max_tokens"],
) -> None:
    """Have a model write a flow, and the agents that it lacks.

    --model is the designer's, and the run's. --yes alone does not run the flow.

    Example: agentctl design "Review a migration for locks, then fix it"
    """
    from agentctl.cli.dialogues.design import confirm_run, run_design_dialogue
    from agentctl.cli.dialogues.terminal import on_abort
    from agentctl.cli.dialogues.trust import offer_program_trust, offer_trust
    from agentctl.cli.run_start import run_from_cli
    from agentctl.cli.user_input import with_parameter_files
    from agentctl.cli.views import design as designs
    from agentctl.features.design.author import Author
    from agentctl.features.design.designer import FLOW_DESIGNER, PATTERN_DESIGNER, DesignBrief
    from agentctl.features.design.flow_file import choose_flow_path, save_flow
    from agentctl.project.parameters import parse_assignments
    from agentctl.runs.launch import RunRequest
    from agentctl.runs.options import RunOptions

    project, limits = open_project(), limit_flags.parse()
    given = parse_assignments(with_parameter_files(parameters, parameter_files), project.env)
    asks = output.has_terminal() and not yes
    with on_abort("Nothing was written."):
        goal = _read_goal(goal, asks)
        path = choose_flow_path(project, goal, name, force=force)
        offer_trust(project, asks=asks)
        agent = project.resolve(PATTERN_DESIGNER if pattern else FLOW_DESIGNER).agent
        designer = Author(project, agent, model, limits, "<design>", output.warn)
        brief = DesignBrief(goal, project.workspace.display(path), pattern, details=answers or [])
        review = run_design_dialogue(designer, brief, asks=asks and not (answers or pattern))
    flow = review.plan
    assert flow is not None
    save_flow(project, path, review.source.text, force=force)
    if as_json:
        output.info(f"Wrote {review.source.file}")
    else:
        designs.show_design(review, flow)
    designs.show_cautions(review, flow)
    report = designs.design_json(path.stem, review, flow, designer)
    if not (run or (asks and not (pattern or as_json) and confirm_run())):
        if as_json:
            output.print_json(report)
        elif not pattern:
            needed = (key for key, default in review.parameters.items() if default is None)
            values = "".join(f" -p {key}=..." for key in needed)
            output.info(f"Run it with: agentctl run {path.stem}{values}")
        return
    options = RunOptions(forced_model=model, limits=limits)
    designer.deduct_from_budget(options)
    request = RunRequest(review.source, given, options, offer_trust=offer_program_trust)
    start = partial(run_from_cli, project, request, TemporalFlags(), as_json=as_json)
    if not as_json:
        raise typer.Exit(start())
    # The run's own JSON goes inside the design's, so that there is one value.
    with redirect_stdout(io.StringIO()) as printed:
        code = start()
    output.print_json({**report, "run": json.loads(printed.getvalue())})
    raise typer.Exit(code)


def _read_goal(given: str | None, asks: bool) -> str:
    from agentctl.cli.dialogues.terminal import ask_non_empty

    goal = (given or "").strip()
    if not (goal or asks):
        raise InvalidInput("There is no goal.", 'Write agentctl design "what you want done".')
    if len(goal) > _MAX_GOAL_LENGTH:
        raise InvalidInput(
            f"The goal is past the limit of {_MAX_GOAL_LENGTH:,} characters.",
            "Shorten it, and name the files that hold the details.",
        )
    return goal or ask_non_empty("What should the flow do?")
