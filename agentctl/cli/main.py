"""The `agentctl` command: its table of commands, and the one place where errors are shown."""

import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from agentctl import __version__
from agentctl.cli import output
from agentctl.cli.commands import catalog, flows, history, running, temp, upkeep
from agentctl.core.errors import AgentctlError, InvalidInput

_GROUPS = {
    "The main job": (upkeep.create, running.run, temp.promote, catalog.list_, history.stats),
    "Agents": (
        catalog.show,
        catalog.resolve,
        upkeep.edit,
        upkeep.rename,
        upkeep.delete,
        upkeep.restore,
        temp.cleanup,
        upkeep.init,
    ),
    "Flows": (flows.check, flows.graph, flows.test, flows.schedule),
    "Runs": (running.resume, history.runs, history.logs),
}

app = typer.Typer(
    name="agentctl",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for panel, commands in _GROUPS.items():
    for command in commands:
        parser = running.RunCommand if command is running.run else None
        app.command(command.__name__.rstrip("_"), cls=parser, rich_help_panel=panel)(command)
app.command("usage", hidden=True)(history.stats)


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
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        app(prog_name="agentctl")
    except AgentctlError as error:
        output.error(error)
        sys.exit(error.exit_code)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        hint = "Check that it exists, its permissions and the free space."
        output.error(AgentctlError(f"{place}{error.strerror or error}.", hint))
        sys.exit(AgentctlError.exit_code)
