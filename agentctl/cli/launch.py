"""Takes a flow from its text to the end of its run, for `run` and `design`."""

from collections.abc import Mapping

import typer

from agentctl.cli import output
from agentctl.cli.dialogues.parameters import ask_parameter
from agentctl.cli.temporal_flags import server_from
from agentctl.cli.views import plans
from agentctl.cli.views.diagnostics import show_diagnostics
from agentctl.core.errors import ExitCode, InvalidInput
from agentctl.core.limits import EMBEDDED_CONTEXT_CHARACTERS
from agentctl.flow.forms import FlowText
from agentctl.models.refs import is_claude_code, is_embedded
from agentctl.runs.choices import Choices, check_model_name, choose_models
from agentctl.runs.history import run_to_reuse
from agentctl.runs.options import Options
from agentctl.runs.parameters import Prepared, prepare
from agentctl.runs.project import Project
from agentctl.runs.temp_files import wanted_names
from agentctl.temporal.server import Server


def launch(
    ctx: typer.Context,
    project: Project,
    source: FlowText,
    given: Mapping[str, str],
    options: Options,
    *,
    reuse: str | None = None,
    create_missing: bool = False,
    dry_run: bool = False,
    as_json: bool = False,
) -> ExitCode:
    server = server_from(ctx)
    if server.address and not dry_run:
        return _launch_on_temporal(ctx, project, source, given, options, server)
    if ctx.params.get("detach") and not server.address:
        raise InvalidInput("Only a run on Temporal can be detached.", "Add --temporal HOST:PORT.")
    ask = ask_parameter if output.has_terminal() else None
    prepared = prepare(
        project, source, given, ask, needs_values=not dry_run, allows_unknown=create_missing
    )
    show_diagnostics(prepared.warnings, output.console(stderr=True))
    choices = _ready(project, prepared, options)
    options.reuse = None if reuse is None else run_to_reuse(project, reuse, prepared.plan.file)
    if dry_run:
        _show_dry_run(project, prepared, choices, as_json)
        return ExitCode.DONE

    from agentctl.cli.conduct import conduct
    from agentctl.cli.views.downloads import fetch_chosen
    from agentctl.runs.run import start

    if broken := project.catalog().registry_error():
        raise InvalidInput(broken.message, broken.hint)
    if prepared.unknown:
        from agentctl.cli.dialogues.drafting import supply_missing

        supply_missing(project, prepared, options)
        prepared = prepare(project, source, prepared.given, ask)
        choices = _ready(project, prepared, options)
    fetch_chosen(choices)
    if prepared.plan.uses_auto:
        from agentctl.cli.views.matching import index_for_auto

        index_for_auto(project)
    with start(project, prepared.plan, choices, options) as started:
        return conduct(
            started, choices, prepared.secrets, as_json=as_json, directory=directory_of(ctx)
        )


def _launch_on_temporal(
    ctx: typer.Context,
    project: Project,
    source: FlowText,
    given: Mapping[str, str],
    options: Options,
    server: Server,
) -> ExitCode:
    """The workers choose the models, so this machine needs no key."""
    from agentctl.cli.distant import Distant, conduct_on_temporal
    from agentctl.runs.run import start

    flags, ask = ctx.params, ask_parameter if output.has_terminal() else None
    if flags["reuse"] is not None:
        raise InvalidInput("--reuse works in a local run only.", "Leave it out, or --temporal.")
    prepared = prepare(
        project, source, given, ask, allows_unknown=flags["create_missing"], needs_secrets=False
    )
    show_diagnostics(prepared.warnings, output.console(stderr=True))
    wanted_names(options.promote, prepared.plan)
    if options.forced_model and not is_claude_code(options.forced_model):
        check_model_name(project, options.forced_model)
    Distant(project, ctx).check(server)
    if prepared.unknown:
        from agentctl.cli.dialogues.drafting import supply_missing

        supply_missing(project, prepared, options)
        prepared = prepare(project, source, prepared.given, ask, needs_secrets=False)
    if is_embedded(options.forced_model or project.settings.model or ""):
        prepared.plan.context_characters = EMBEDDED_CONTEXT_CHARACTERS
    with start(project, prepared.plan, {}, options) as started:
        return conduct_on_temporal(
            started,
            server,
            prepared.secrets,
            replies={},
            detach=flags["detach"],
            as_json=flags["as_json"],
            directory=directory_of(ctx),
        )


def directory_of(ctx: typer.Context) -> str | None:
    directory = ctx.find_root().params["directory"]
    return str(directory) if directory else None


def _ready(project: Project, prepared: Prepared, options: Options) -> Choices:
    from agentctl.runs.readiness import check_ready

    choices = choose_models(project, prepared.plan, options.forced_model)
    check_ready(project, prepared.plan, choices, options)
    return choices


def _show_dry_run(project: Project, prepared: Prepared, choices: Choices, as_json: bool) -> None:
    if prepared.unknown:
        from agentctl.cli.dialogues.drafting import foretell_missing

        foretell_missing(project, prepared)
    if as_json:
        steps = plans.steps_json(prepared.plan, choices)
        unknown = {"wouldCreate": prepared.unknown} if prepared.unknown else {}
        output.as_json({"steps": steps, "missing": prepared.missing, **unknown})
    else:
        plans.show_dry_run(prepared.plan, choices, prepared.missing)
