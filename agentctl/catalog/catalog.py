"""Every agent that a workspace can use, and which of them a name means."""

import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath

from agentctl.catalog.names import DESIGNERS, RESERVED_WORDS, builtin_named, is_usable, usable_name
from agentctl.catalog.registry import BrokenRegistry, Registry
from agentctl.catalog.source import Source
from agentctl.catalog.workspace import Workspace
from agentctl.core.agent import NAMESPACE, AgentSpec, Kind
from agentctl.core.errors import AgentNotFound, InvalidInput
from agentctl.core.settings import Settings
from agentctl.core.text import did_you_mean, nearest

PACKAGED_DIR = Path(__file__).resolve().parent / "packaged"


@dataclass(frozen=True)
class Resolution:
    agent: AgentSpec
    reason: str
    shadowed: tuple[AgentSpec, ...] = ()
    """Agents of the same name that come later in the order."""


class Catalog:
    """Reads each folder when it is first needed, and once. Make a new one after a write."""

    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self._workspace = workspace
        self._packaged = Source("builtin", PACKAGED_DIR, "the package", _packaged_id)
        self._permanent = Source("permanent", workspace.agents_dir.absolute(), "agents/", _own_id)
        self._temp = Source("temp", workspace.temp_dir.absolute(), "temp-agents/", _own_id)
        self._plugins = {
            name: _plugin_source(name, workspace.root.absolute() / folder)
            for name, folder in settings.plugins.items()
        }
        self._sources = (self._packaged, self._permanent, self._temp, *self._plugins.values())

    @cached_property
    def registry(self) -> Registry:
        return Registry.load(self._workspace.registry_path)

    def registry_error(self) -> BrokenRegistry | None:
        try:
            _ = self.registry
        except BrokenRegistry as error:
            return error
        return None

    def agents(self) -> list[AgentSpec]:
        """All of them, shadowed and duplicate ones too."""
        return [
            agent
            for source in self._sources
            for agents in source.contents.agents.values()
            for agent in agents
        ]

    def named(self, name: str, kind: Kind) -> list[AgentSpec]:
        """The agents of one kind with exactly this name. More than one is a duplicate."""
        return [
            agent
            for source in self._sources
            if source.kind == kind
            for agents in source.contents.agents.values()
            for agent in agents
            if agent.name == name
        ]

    def problems(self) -> list[str]:
        """Warnings about what could not be read or does not add up, each naming its files."""
        found = []
        for source in self._sources:
            for skipped in source.contents.skipped:
                path = self._workspace.display(skipped.path)
                found.append(f"Skipped {path}: {skipped.reason} {skipped.hint or ''}".rstrip())
            for agents in source.contents.agents.values():
                if len(agents) > 1:
                    found.append(self._duplicate(agents).message)
        found += [
            f"The folder of the plugin {name!r} is not there: {self._folder(source)}."
            for name, source in self._plugins.items()
            if not os.path.lexists(source.folder)
        ]
        return [*found, *self._registry_problems()]

    def resolve(self, written: str) -> Resolution:
        """The agent for `name`, `$name`, `plugin:name` or `orchestration:name`."""
        written = unicodedata.normalize("NFC", written)
        name = written.removeprefix("$").removeprefix(NAMESPACE)
        order = self._search_order(written, name)
        for position, (source, wanted) in enumerate(order):
            if agents := source.contents.agents.get(wanted):
                if len(agents) > 1:
                    raise self._duplicate(agents)
                shadowed = tuple(
                    agent
                    for later, later_id in order[position + 1 :]
                    for agent in later.contents.agents.get(later_id, ())
                )
                passed = [earlier for earlier, _ in order[:position]]
                return Resolution(agents[0], self._reason(agents[0], source, passed), shadowed)
            # Going on to the next source would run another agent than the one that was meant.
            for skipped in source.contents.skipped:
                if wanted in skipped.ids:
                    path = self._workspace.display(skipped.path)
                    message = f"The agent {name!r} cannot be used. {path}: {skipped.reason}"
                    raise AgentNotFound(name, message, skipped.hint, broken_file=str(skipped.path))
        raise self._not_found(written, name, [source for source, _ in order])

    def _search_order(self, written: str, name: str) -> list[tuple[Source, str]]:
        """Where a name is sought, first to last, and by which id."""
        if ":" in name:
            plugin = self._plugins.get(written.partition(":")[0])
            return [(plugin, name)] if plugin else []
        own = (self._temp, self._permanent) if written[:1] == "$" else (self._permanent, self._temp)
        order = [(source, NAMESPACE + name) for source in own]
        if builtin := builtin_named(written):
            order.insert(0, (self._packaged, builtin))
        elif name in DESIGNERS:
            order.append((self._packaged, NAMESPACE + name))
        return order

    def _reason(self, agent: AgentSpec, source: Source, passed: list[Source]) -> str:
        if source is self._packaged and not passed:
            return f"{agent.id} is a built-in agent, and those come first, in any letter case."
        found = f"{agent.name} is in {source.label}"
        if passed:
            return f"{found}, and not in {' or '.join(earlier.label for earlier in passed)}."
        if source.kind == "plugin":
            return f"{found} ({self._folder(source)}), which the part before the colon names."
        return f"{found}, where {'a $name' if source is self._temp else 'a name'} is sought first."

    def _duplicate(self, agents: list[AgentSpec]) -> InvalidInput:
        files = " and ".join(self._workspace.display(agent.path or "") for agent in agents)
        return InvalidInput(
            f"More than one file defines the agent {agents[0].name!r}: {files}.",
            "Change the `name` in one of them, or remove it.",
        )

    def _not_found(self, written: str, name: str, sought: list[Source]) -> AgentNotFound:
        hint = self._near_names(written, name)
        if ":" in name and not sought:
            plugin = written.partition(":")[0]
            where = f"no plugin is called {plugin!r}"
            setup = f'Name its folder in agentctl.toml: [plugins] {plugin} = "DIR".'
            hint = hint or did_you_mean(plugin, self._plugins) or setup
        elif ":" in name:
            missing = "" if os.path.lexists(sought[0].folder) else ", which is not there"
            where = f"it was sought in {sought[0].label} ({self._folder(sought[0])}{missing})"
        elif not is_usable(name):
            where = "an agent is called by its name, which is never a path or a label"
        else:
            builtins = "among the built-in agents, " if written == name else ""
            where = f"it was sought {builtins}in {' and in '.join(each.label for each in sought)}"
        message = f"There is no agent {written!r}: {where}."
        return AgentNotFound(name, message, hint or "`agentctl list` shows the agents there are.")

    def _near_names(self, written: str, name: str) -> str | None:
        agents = self.agents()
        last = usable_name(name.rpartition(":")[2])
        # First those that were only written the wrong way: by file name, or without their plugin.
        close = [
            _as_written(agent)
            for agent in agents
            if last in (agent.name, Path(agent.path or "").stem)
        ]
        close += nearest(name, map(_as_written, agents))
        names = [each for each in dict.fromkeys(close) if each != written][:3]
        return f"Did you mean {' or '.join(map(repr, names))}?" if names else None

    def _registry_problems(self) -> Iterator[str]:
        if error := self.registry_error():
            yield f"{error.message} {error.hint}"
            return
        registry = self.registry
        shown = self._workspace.display(registry.path)
        for name in registry.other_keys:
            yield f"{shown}: {name!r} is not an agent's entry ({{...}}), and is left as it is."
        contents = self._permanent.contents
        reported = {each for skipped in contents.skipped for each in skipped.ids}
        for name, entry in registry.entries.items():
            file, wanted = entry.get("file", f"{name}.md"), NAMESPACE + name
            # Windows' rules take both kinds of slash, and drive letters.
            if PureWindowsPath(file).anchor or ".." in PureWindowsPath(file).parts:
                yield f"{shown}: the file of {name!r}, {file}, is outside agents/ and is not read."
            elif not (wanted in contents.agents or wanted in reported or name in DESIGNERS):
                yield (
                    f"{shown}: {name!r} has an entry, but no file defines an agent of that name "
                    f"(expected agents/{file})."
                )

    def _folder(self, source: Source) -> str:
        return self._workspace.display(source.folder)


def _own_id(_file: Path, name: str) -> str:
    return NAMESPACE + name


def _packaged_id(_file: Path, name: str) -> str:
    return NAMESPACE + name if name in DESIGNERS else name


def _plugin_source(plugin: str, root: Path) -> Source:
    # A plugin's root also holds commands and skills, which are markdown but not agents.
    is_root = any(os.path.lexists(root / mark) for mark in ("agents", ".claude-plugin"))
    folder = root / "agents" if is_root else root

    def id_for(file: Path, name: str) -> str:
        return ":".join([plugin, *map(usable_name, file.parent.relative_to(folder).parts), name])

    return Source("plugin", folder, f"the plugin {plugin!r}", id_for)


def _as_written(agent: AgentSpec) -> str:
    """The shortest way for a flow to reach an agent."""
    taken = builtin_named(agent.name) or agent.name in RESERVED_WORDS
    return agent.id if agent.kind == "plugin" or taken else agent.name
