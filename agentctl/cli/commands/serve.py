"""`serve`: offers agents to other programs and machines, over A2A."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agentctl.cli import output, run_flags
from agentctl.cli.flag_sets import takes
from agentctl.cli.shared import (
    Json,
    KeyFile,
    KeyId,
    Model,
    complete_agent,
    open_project,
)
from agentctl.core.errors import AgentctlError, ExitCode, InvalidInput

if TYPE_CHECKING:
    from agentctl.serving.site import Site

_access = partial(typer.Option, rich_help_panel="Access")


@takes(run_flags.LIMITS)
def serve(
    ctx: typer.Context,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Agents to offer.", autocompletion=complete_agent),
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Offer every local agent.")] = False,
    model: Model = None,
    as_json: Json = False,
    host: Annotated[
        str, _access("--host", metavar="ADDRESS", help="Off loopback it needs a key.")
    ] = "127.0.0.1",
    port: Annotated[int, _access(metavar="N", min=0, max=65535, help="0 picks one.")] = 8765,
    url: Annotated[
        str | None, _access("--url", metavar="URL", help="Its address behind a proxy.")
    ] = None,
    key_file: KeyFile = None,
    key_id: KeyId = None,
    accept_registrations: Annotated[
        bool, _access("--accept-registrations", help="Let key holders add remote agents here.")
    ] = False,
    allow: run_flags.Allow = None,
    add_dir: run_flags.AddDir = None,
) -> None:
    """Offer agents to other machines, over A2A.

    Without --key-file, the key is AGENTCTL_A2A_KEY. A call may take 10m, unless
    --timeout says otherwise.

    Example: agentctl serve sql-reviewer --port 8700
    """
    import signal

    from agentctl.cli.views.downloads import fetch_models
    from agentctl.runs.options import Options, existing_dirs
    from agentctl.serving.address import listen, url_of
    from agentctl.serving.roster import Roster
    from agentctl.tools.rules import parse_rules

    if bool(names) == every:
        raise InvalidInput(
            "Name the agents to serve, or give --all, but not both.", "`agentctl list` shows them."
        )
    _require_extra()
    site = _site(url, key_file, key_id, accept_registrations)
    options = Options(
        limits=run_flags.limits_from(ctx),
        allow=parse_rules(allow or ()),
        add_dirs=existing_dirs(add_dir or ()),
    )
    roster = Roster.choose(open_project(), names or None, model, options)
    if key_file:
        roster.check_out_of_reach(key_file)
    with listen(host, port, site.url, site.key) as listener:
        from agentctl.cli.views.serving import announce, log
        from agentctl.serving import server

        for warning in roster.warnings():
            output.warn(warning)
        fetch_models(agent.model.ref for agent in roster.agents)
        signals = server.serve(
            roster, site, listener, lambda: announce(roster, site, url_of(listener), as_json), log
        )
    output.say("Stopped.", "dim")
    if signal.SIGINT in signals:
        raise typer.Exit(ExitCode.INTERRUPTED)


def _site(
    url: str | None, key_file: Path | None, key_id: str | None, registrations: bool
) -> "Site":
    from agentctl.core.cards import DEFAULT_KEY_ID
    from agentctl.models.remote.signing import KEY_VARIABLE, read_key
    from agentctl.serving.address import GIVE_A_KEY, public_url
    from agentctl.serving.site import Site

    key = read_key(key_file, os.environ, key_id or DEFAULT_KEY_ID)
    # No program that this process starts is to inherit it.
    os.environ.pop(KEY_VARIABLE, None)
    if registrations and not key:
        raise InvalidInput("Registrations are always signed, so they need a key.", GIVE_A_KEY)
    return Site(key, None if url is None else public_url(url), registrations)


def _require_extra() -> None:
    from importlib.util import find_spec

    from agentctl.runs.remote.access import INSTALL_EXTRA

    if not all(map(find_spec, ("a2a", "starlette", "sse_starlette", "uvicorn"))):
        raise AgentctlError("`serve` needs the extra `a2a`, which is not installed.", INSTALL_EXTRA)
