"""`mcp`."""

import signal
from typing import Annotated

import typer

from agentctl.cli import output
from agentctl.cli import run_flags as flags
from agentctl.cli.shared import (
    Model,
    open_project,
)


def mcp(
    ctx: typer.Context,
    model: Model = None,
    allow: flags.Allow = None,
    budget: Annotated[
        float | None,
        typer.Option(
            "--budget",
            metavar="USD",
            help="The most to spend on each call or run.",
            rich_help_panel="Limits",
        ),
    ] = None,
) -> None:
    """Offer this library to a coding assistant, over MCP.

    Example: claude mcp add agentctl -- agentctl mcp
    """
    from agentctl.runs.choices import check_model_name
    from agentctl.serving.mcp_server import Runner, serve_stdio
    from agentctl.tools.rules import parse_rules

    project = open_project()
    if model:
        check_model_name(project, model)
    runner = Runner(model, parse_rules(allow or ()), flags.limits_from(ctx).budget)
    if output.has_terminal():
        output.explain("Waiting for an MCP client on standard input. Ctrl-D ends it.")
    # The SDK's thread that reads standard input would outlive a gentler end.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    serve_stdio(runner)
