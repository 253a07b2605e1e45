"""The flags that say how to reach Temporal, named as its own `temporal` command names them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agentctl.core.errors import InvalidInput

if TYPE_CHECKING:
    from agentctl.temporal.server import Server

PANEL = "Temporal"

_TEXT_FLAGS = {
    "temporal": ("HOST:PORT", "The service's address."),
    "namespace": ("NAME", "Default: TEMPORAL_NAMESPACE, else default."),
    "task_queue": ("NAME", "Default: TEMPORAL_TASK_QUEUE, else agentctl."),
    "api_key": ("KEY", "Default: TEMPORAL_API_KEY, which is safer."),
    "profile": ("NAME", "A profile of temporal.toml."),
    "config_file": ("FILE", "Default: TEMPORAL_CONFIG_FILE, else Temporal's own."),
    "tls_cert_path": ("FILE", "The client's certificate."),
    "tls_key_path": ("FILE", "Its key."),
    "tls_ca_path": ("FILE", "The server's certificate authority."),
    "tls_server_name": ("NAME", "The name in the server's certificate."),
}


def _flags(*, brief: bool, takes_n: bool) -> dict[str, Any]:
    def option(name: str, declaration: str, text: str, **more: Any) -> Any:
        hidden = brief and name != "temporal"
        if brief and not hidden:
            text += " `agentctl worker --help` lists the flags that go with it."
        names = [declaration, *["-n"] * (takes_n and name == "namespace")]
        return typer.Option(*names, help=text, rich_help_panel=PANEL, hidden=hidden, **more)

    flags: dict[str, Any] = {
        name: Annotated[str | None, option(name, f"--{name.replace('_', '-')}", text, metavar=var)]
        for name, (var, text) in _TEXT_FLAGS.items()
    }
    tls = option("tls", "--tls/--no-tls", "Default: on with an API key or a certificate.")
    return flags | {"tls": Annotated[bool | None, tls]}


# A command reads them with `server_from`. Only `worker --help` lists them all.
TEMPORAL_IN_FULL = _flags(brief=False, takes_n=True)
TEMPORAL = _flags(brief=True, takes_n=True)
TEMPORAL_BESIDE_LIMIT = _flags(brief=True, takes_n=False)  # -n is the limit there.


def refuse_without_address(ctx: typer.Context) -> None:
    """A run that was meant for a namespace or a queue must not run here instead."""
    for name in (*_TEXT_FLAGS, "tls"):
        if ctx.params.get(name) is not None and name != "temporal":
            flag = f"--{name.replace('_', '-')}"
            raise InvalidInput(f"{flag} is for a run on Temporal.", "Add --temporal HOST:PORT.")
    if ctx.params.get("detach"):
        raise InvalidInput("Only a run on Temporal can be detached.", "Add --temporal HOST:PORT.")


def server_from(ctx: typer.Context | None) -> "Server":
    """Its address is empty without --temporal."""
    import os

    from agentctl.temporal.server import Server, require_extra

    flags = {name: (ctx.params if ctx else {}).get(name) for name in (*_TEXT_FLAGS, "tls")}
    address = flags.pop("temporal")
    if address is not None:
        host, _, port = address.rpartition(":")
        if (
            not (host and port.isdecimal() and len(port) <= 5 and 0 < int(port) < 2**16)
            or "/" in host
        ):
            hint = "Give HOST:PORT, such as localhost:7233."
            raise InvalidInput(f"{address!r} is no address for --temporal.", hint)
        require_extra()
    for name in (name for name in flags if name.endswith(("_path", "_file")) and flags[name]):
        flags[name] = str(Path(str(flags[name])).expanduser().absolute())
    if address:
        flags["task_queue"] = flags["task_queue"] or os.environ.get("TEMPORAL_TASK_QUEUE")
    return Server(address=address or "", **flags)
