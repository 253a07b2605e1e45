"""The flags of the commands that call models: permissions, limits and what follows a run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agentctl.cli.shared import Model
from agentctl.core.errors import InvalidInput

if TYPE_CHECKING:
    from agentctl.core.settings import Limits
    from agentctl.runs.options import Options


def _limit(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel="Limits")


Promote = Annotated[
    str | None,
    typer.Option("--promote", metavar="a,b|all|none", help="The temp agents to keep, unasked."),
]
KeepTemp = Annotated[bool, typer.Option("--keep-temp", help="Clean nothing up afterwards.")]
Detach = Annotated[
    bool, typer.Option("--detach", help="Print its id, and leave.", rich_help_panel="Temporal")
]
Allow = Annotated[
    list[str] | None,
    typer.Option(
        "--allow",
        metavar="RULES",
        help="Grant tools ahead: Write,Edit or 'Bash(pytest *)'.",
        rich_help_panel="Permissions",
    ),
]
AddDir = Annotated[
    list[Path] | None,
    typer.Option(
        "--add-dir", metavar="DIR", help="One more folder for tools.", rich_help_panel="Permissions"
    ),
]
MaxParallel = Annotated[int | None, _limit("--max-parallel", "N", "Steps or calls at once (8).")]
Timeout = Annotated[str | None, _limit("--timeout", "TIME", "For each step or call: 90s, 5m.")]
MaxTurns = Annotated[int | None, _limit("--max-turns", "N", "Turns of one tool loop (50).")]
MaxTokens = Annotated[int | None, _limit("--max-tokens", "N", "The most tokens in one answer.")]
Rate = Annotated[float | None, _limit("--rate", "N", "Model requests a minute.")]
Budget = Annotated[float | None, _limit("--budget", "USD", "The most to spend in all.")]
TokenBudget = Annotated[int | None, _limit("--token-budget", "N", "The most tokens to use in all.")]

LIMITS = {
    "budget": Budget,
    "token_budget": TokenBudget,
    "max_parallel": MaxParallel,
    "rate": Rate,
    "timeout": Timeout,
    "max_turns": MaxTurns,
    "max_tokens": MaxTokens,
}
RUN = {
    "model": Model,
    "promote": Promote,
    "keep_temp": KeepTemp,
    "allow": Allow,
    "add_dir": AddDir,
    **LIMITS,
    "detach": Detach,
}
"""What `run` and `resume` share."""


def limits(*names: str) -> dict[str, Any]:
    return {name: LIMITS[name] for name in names}


def options_from(ctx: typer.Context) -> "Options":
    """Reads the flags above from the command that declares them."""
    from agentctl.runs.options import Options, existing_dirs
    from agentctl.tools.rules import parse_rules

    flags = ctx.params
    return Options(
        forced_model=flags["model"],
        yes=flags["yes"],
        promote=flags["promote"],
        keep_temp=flags["keep_temp"],
        limits=limits_from(ctx),
        allow=parse_rules(flags["allow"] or ()),
        add_dirs=existing_dirs(flags["add_dir"] or ()),
    )


def limits_from(ctx: typer.Context) -> "Limits":
    import msgspec

    from agentctl.core.settings import Limits

    given = {name: ctx.params.get(name) for name in Limits.__struct_fields__}
    for name, value in given.items():
        try:
            msgspec.convert({name: value}, Limits)
        except msgspec.ValidationError:
            valid = (
                "a length of time, such as 90s or 5m" if name == "timeout" else "a number above 0"
            )
            flag = f"--{name.replace('_', '-')}"
            raise InvalidInput(f"{value} is no value for {flag}.", f"Give {valid}.") from None
    return msgspec.convert(given, Limits)
