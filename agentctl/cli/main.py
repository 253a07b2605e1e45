"""The `agentctl` command: its table of commands, and the one place where errors are shown."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from agentctl import __version__
from agentctl.cli import output
from agentctl.cli.commands import (
    catalog,
    compare,
    control,
    design,
    doctor,
    exchange,
    find,
    flows,
    history,
    matching,
    mcp,
    models,
    prune,
    record,
    remote,
    running,
    serve,
    stats,
    temp,
    trust,
    upkeep,
    worker,
)
from agentctl.cli.shared import whole_words_in_bash
from agentctl.cli.temporal_flags import with_temporal_flags
from agentctl.core.errors import AgentctlError, InvalidInput

_GROUPS = {
    "The main job": (upkeep.create, running.run, temp.promote, catalog.list_, stats.stats),
    "Agents": (
        catalog.show,
        catalog.resolve,
        upkeep.edit,
        upkeep.rename,
        upkeep.delete,
        upkeep.restore,
        temp.cleanup,
        doctor.doctor,
    ),
    "Evidence": (
        record.history,
        record.diff,
        compare.compare,
        record.rollback,
        record.rate,
        prune.prune,
    ),
    "Search": (find.find, matching.recommend, matching.can),
    "Other tools": (exchange.import_, exchange.export, mcp.mcp),
    "Other machines": (remote.register, remote.health, serve.serve, worker.worker),
    "Flows": (design.design, flows.check, flows.graph, flows.test, flows.schedule),
    "Runs": (running.resume, control.ps, control.stop, control.policy, history.runs, history.logs),
    "Setup": (models.models, trust.trust, upkeep.init),
}
_ON_TEMPORAL = (
    *(running.run, running.resume, worker.worker, flows.schedule),
    *(control.ps, control.stop, control.policy, history.runs, history.logs),
)

app = typer.Typer(
    name="agentctl",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for panel, commands in _GROUPS.items():
    for command in commands:
        parser = running.RunCommand if command is running.run else None
        app.command(command.__name__.rstrip("_"), cls=parser, rich_help_panel=panel)(
            with_temporal_flags(command, brief=command is not worker.worker)
            if command in _ON_TEMPORAL
            else command
        )
app.command("usage", hidden=True)(stats.stats)


def _show_version(wanted: bool) -> None:
    if wanted:
        output.result(f"agentctl {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    directory: Annotated[
        Path | None, typer.Option("-C", metavar="DIR", help="Start in this folder.")
    ] = None,
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Create AI agents as markdown, run them in workflows, and keep the ones that earn it."""
    if directory:
        try:
            os.chdir(directory)
        except OSError as error:
            raise InvalidInput(f"-C {directory}: {error.strerror}.", "Give a folder.") from None


def main() -> None:
    output.prepare_streams()
    try:
        with whole_words_in_bash():
            app(prog_name="agentctl")
    except AgentctlError as error:
        output.error(error)
        sys.exit(error.exit_code)
    except UnicodeEncodeError as error:
        # Python hands over such bytes of an argument or a file's name as lone surrogates.
        near = error.object[max(error.start - 60, 0) : error.end + 60]
        output.error(
            InvalidInput(f"{near!r} is not valid UTF-8.", "Retype it, or rename the file.")
        )
        sys.exit(InvalidInput.exit_code)
    except OSError as error:
        output.error(error)
        sys.exit(AgentctlError.exit_code)
