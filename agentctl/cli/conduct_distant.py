"""Takes a run on Temporal through the terminal, or sends it off."""

from collections.abc import Mapping

import typer

from agentctl.cli import output
from agentctl.cli.conduct import conduct_with
from agentctl.cli.shared import directory_of
from agentctl.core.errors import ExitCode
from agentctl.core.events import Reply
from agentctl.flow.interpreter import Ending
from agentctl.runs.cleanup import Cleaned
from agentctl.runs.options import Options
from agentctl.runs.person import Person
from agentctl.runs.report import run_result
from agentctl.runs.run import Run
from agentctl.runs.secrets import Secrets
from agentctl.runs.stream import Listener
from agentctl.temporal.following import Following
from agentctl.temporal.server import Server


def conduct_on_temporal(
    ctx: typer.Context,
    run: Run,
    server: Server,
    given: Mapping[str, str],
    *,
    changes: Options,
    replies: Mapping[str, Reply],
) -> ExitCode:
    """`given` are the parameters, and `changes` the flags, of this one command."""
    _say_what_stays_here(run, given, changes)
    env, as_json = run.project.env, ctx.params["as_json"]
    secrets = {name: given.get(name, env.get(name, "")) for name in run.plan.secrets}
    secrets["TEMPORAL_API_KEY"] = server.api_key or env.get("TEMPORAL_API_KEY", "")
    hide = Secrets(secrets, env).hide
    if ctx.params["detach"] and run.record.status != "completed":
        _detach(Following(run, server, replies=replies, changes=changes, hide=hide), as_json)
        return ExitCode.DONE

    def engine(listener: Listener, person: Person | None) -> Ending:
        ending = Following(run, server, [listener], person, replies, changes, hide).to_its_end()
        if ending.status == "completed":
            run.project.journal.links.settle(run.record)
        return ending

    return conduct_with(run, engine, secrets, as_json=as_json, directory=directory_of(ctx))


def _say_what_stays_here(run: Run, given: Mapping[str, str], changes: Options) -> None:
    if changes.allow or changes.add_dirs:
        output.warn("--allow and --add-dir mean nothing to a worker, which goes by its own flags.")
    if unsent := [name for name in run.plan.secrets if name in given]:
        output.warn(
            f"Your value of {', '.join(unsent)} is not sent, since Temporal would keep it. "
            f"Start the workers with -p {unsent[0]}."
        )
    elif run.plan.secrets and not run.resumed:
        names = ", ".join(run.plan.secrets)
        output.explain(f"Each worker takes {names} from its own -p.")
    for warning in run.warnings:
        output.warn(warning)


def _detach(following: Following, as_json: bool) -> None:
    run = following.run
    link, warnings = following.detach()
    for warning in warnings:
        output.warn(warning)
    if as_json:
        so_far = run_result(run, Ending("running", "", {}, []), [], Cleaned())
        output.as_json({**so_far, "workflow": link.workflow})
    else:
        output.result(run.record.id)
    output.explain(f"It runs in Temporal. Come back with: agentctl resume {run.record.id}")
    if run.options.promote not in (None, "none"):
        output.explain("That also carries out --promote, once the run has completed.")
