"""Every command, in the order of `--help`. One is imported and built only when it is asked for."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

import typer
from typer.core import TyperGroup

if TYPE_CHECKING:
    from typer._click import Command, Context, HelpFormatter, Parameter

MAIN_JOB = "The main job"

# Each is MODULE.FUNCTION in `cli/commands`.
GROUPS = {
    MAIN_JOB: "upkeep.create running.run temp.promote catalog.list_ stats.stats",
    "Agents": "catalog.show catalog.resolve upkeep.edit upkeep.rename upkeep.delete upkeep.restore",
    "Flows": "design.design flows.check flows.graph flows.test flows.schedule",
    "Runs": "running.resume control.ps control.stop control.policy history.runs history.logs",
    "Search": "find.find matching.recommend matching.can",
    "Improving agents": "record.history record.diff compare.compare record.rollback record.rate",
    "Tidying": "temp.cleanup prune.prune doctor.doctor",
    "Other tools": "exchange.import_ exchange.export mcp.mcp",
    "Other machines": "remote.register remote.health serve.serve worker.worker",
    "Setup": "models.models trust.trust upkeep.init",
}
ALIASES = {"usage": "stats"}

_PLACES = {
    place.partition(".")[2].rstrip("_"): (group, *place.split("."))
    for group, places in GROUPS.items()
    for place in places.split()
}
_PANELS = (None, "Access", "Permissions", "Limits", "Temporal")


class _Commands(Mapping[str, "Command"]):
    def __getitem__(self, name: str) -> "Command":
        group, module_name, function = _PLACES[ALIASES.get(name, name)]
        module = import_module(f"agentctl.cli.commands.{module_name}")
        single = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
        parser = module.RunCommand if name == "run" else None
        single.command(name, cls=parser, rich_help_panel=group, hidden=name in ALIASES)(
            getattr(module, function)
        )
        command = typer.main.get_command(single)
        command.params.sort(key=_place_in_help)
        return command

    def __iter__(self) -> Iterator[str]:
        return iter((*_PLACES, *ALIASES))

    def __len__(self) -> int:
        return len(_PLACES) + len(ALIASES)

    def get(self, name: str, default: Any = None) -> Any:
        """Unlike Mapping's own, lets a KeyError from an import be seen."""
        return self[name] if name in (*self,) else default


def _place_in_help(parameter: "Parameter") -> tuple[int, int]:
    """A command's own flags come first, and the common ones in one order."""
    last = ("yes", "dry_run", "as_json")
    panel = _PANELS.index(getattr(parameter, "rich_help_panel", None))
    return panel, last.index(parameter.name) if parameter.name in last else -1


class LazyGroup(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        settings["commands"] = _Commands()
        super().__init__(**settings)

    def list_commands(self, ctx: "Context") -> list[str]:
        return list(self.commands)

    def format_help(self, ctx: "Context", formatter: "HelpFormatter") -> None:
        """The main commands show their examples here too, but not in a shell's completions."""
        self.commands = dict(self.commands)
        for name, command in self.commands.items():
            if name in _PLACES and _PLACES[name][0] == MAIN_JOB:
                summary, *_, example = (command.help or "").split("\n\n")
                command.short_help = f"{summary}\n[dim]$ {example.removeprefix('Example: ')}[/]"
        super().format_help(ctx, formatter)
