"""`worker`."""

from typing import Annotated

import typer

from agentctl.cli import output
from agentctl.cli import run_flags as flags
from agentctl.cli.flag_sets import takes
from agentctl.cli.shared import (
    Model,
    Parameters,
    open_project,
)
from agentctl.cli.temporal_flags import (
    TEMPORAL_IN_FULL,
    server_from,
)
from agentctl.core.errors import InvalidInput


@takes(TEMPORAL_IN_FULL)
def worker(
    ctx: typer.Context,
    slots: Annotated[
        int,
        typer.Option(
            "--slots",
            "--max-parallel",
            min=1,
            metavar="N",
            help="Steps at once.",
            rich_help_panel="Limits",
        ),
    ] = 8,
    model: Model = None,
    parameters: Parameters = None,
    env_secrets: Annotated[
        bool,
        typer.Option(
            help="Let flows take secret parameters from this environment.",
            rich_help_panel="Access",
        ),
    ] = True,
    allow: flags.Allow = None,
    ask: Annotated[
        list[str] | None,
        typer.Option(
            "--ask",
            metavar="RULES",
            help="Tools that a run's owner may approve, call by call.",
            rich_help_panel="Permissions",
        ),
    ] = None,
    add_dir: flags.AddDir = None,
) -> None:
    """Carry out the steps of runs on Temporal.

    They run in this folder and with these grants. -p gives the values of secret
    parameters.

    Example: agentctl worker --temporal localhost:7233 --allow Bash
    """
    server = server_from(ctx)
    if not server.address:
        raise InvalidInput("A worker needs a Temporal service.", "Add --temporal HOST:PORT.")

    import asyncio

    from agentctl.cli.dialogues.trust import offer_trust
    from agentctl.cli.views.worker import show_ready, show_step
    from agentctl.runs.choices import check_model_name
    from agentctl.runs.options import existing_dirs
    from agentctl.runs.parameters import given_values
    from agentctl.temporal.worker import work
    from agentctl.temporal.workshop import Terms
    from agentctl.tools.rules import parse_rules

    project = open_project()
    offer_trust(project, asks=True)
    if model:
        check_model_name(project, model)
    terms = Terms(
        allow=parse_rules(allow or ()),
        ask=parse_rules(ask or ()),
        add_dirs=existing_dirs(add_dir or ()),
        model=model,
        secrets=given_values(parameters or (), project.env),
        env_secrets=env_secrets,
    )
    asyncio.run(
        work(
            project,
            server,
            terms,
            slots,
            on_ready=lambda namespace: show_ready(project, server, namespace, terms, slots),
            on_step=show_step,
            warn=output.warn,
        )
    )
    output.say("The worker has stopped.")
