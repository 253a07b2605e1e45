"""The `agentctl` command: its own options, and the one place where errors are shown."""

import atexit
import gc
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from agentctl import __version__
from agentctl.cli import output
from agentctl.cli.command_table import LazyGroup
from agentctl.cli.interrupts import take_as_ctrl_c
from agentctl.cli.shared import whole_words_in_bash
from agentctl.core.errors import AgentctlError, InvalidInput

app = typer.Typer(
    name="agentctl",
    cls=LazyGroup,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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
    # Collecting after every 700 objects, and all of them at the exit, is up to a third of a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    output.prepare_streams()
    take_as_ctrl_c()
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
