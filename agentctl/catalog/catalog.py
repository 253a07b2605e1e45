"""The catalog: every agent that a workspace can use, and how a name resolves to one."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from agentctl.catalog import messages
from agentctl.catalog.claude_folders import ClaudeFolders
from agentctl.catalog.names import BUILTINS, DESIGNERS, find_builtin, to_valid_name
from agentctl.catalog.plugins import Plugin, PluginIndex
from agentctl.catalog.registrations import Registrations
from agentctl.catalog.registry import BrokenRegistry, Registry, audit_registry
from agentctl.catalog.source import AgentSource, parse_agent_file
from agentctl.catalog.workspace import Workspace
from agentctl.core.agent import NAMESPACE, AgentKind, AgentSpec
from agentctl.core.cards import ID_SCHEME
from agentctl.core.errors import AgentNotFound, InvalidInput
from agentctl.core.settings import Settings

if TYPE_CHECKING:
    from agentctl.catalog.agent_file import AgentFile
    from agentctl.catalog.skills import SkillIndex

PACKAGED_DIR = Path(__file__).resolve().parent / "packaged"


class Resolution(msgspec.Struct, frozen=True):
    """The agent that a name resolves to, and why."""

    agent: AgentSpec
    reason: str
    shadowed: tuple[AgentSpec, ...] = ()
    """Agents of the same name that come later in the search order."""


class CatalogFile(msgspec.Struct, frozen=True, kw_only=True):
    """An agent file: either parsed (`agent`) or skipped (`reason` and `hint`)."""

    path: Path
    kind: AgentKind
    source: str
    id: str | None
    """For a skipped file, the id it would have had. None for an unreadable folder."""
    agent: "AgentFile | None" = None
    reason: str | None = None
    hint: str | None = None
    export_of: str | None = None
    """The original's id, if `export` wrote this file."""
    hidden: bool = False
    """True for an export whose original exists. It is neither listed nor resolved."""


class Catalog:
    """All agent sources. Each is read lazily and once, so create a new catalog after a write."""

    def __init__(
        self, workspace: Workspace, settings: Settings, env: Mapping[str, str] = os.environ
    ) -> None:
        self._workspace = workspace
        self._settings = settings
        self._env = env
        self._packaged = AgentSource(
            "builtin", PACKAGED_DIR, "the package", _packaged_id, "package"
        )
        self._permanent = AgentSource(
            "permanent",
            workspace.agents_dir.absolute(),
            "agents/",
            link_boundary=workspace.link_boundary,
        )
        self._temp = AgentSource("temp", workspace.temp_dir.absolute(), "temp-agents/")
        remotes_dir = workspace.remotes_dir.absolute()
        self.registrations = Registrations("remote", remotes_dir, "the remote agents")
        self._by_name: dict[AgentKind, dict[str, list[AgentSpec]]] = {}
        self._visible: dict[AgentSource, dict[str, list[AgentSpec]]] = {}

    @cached_property
    def claude_folders(self) -> ClaudeFolders:
        return ClaudeFolders.find(self._workspace, self._env)

    @cached_property
    def _claude_sources(self) -> list[AgentSource]:
        """Claude Code's project folders, nearest first, and then the user's."""
        folders = self.claude_folders
        seen = {os.path.realpath(source.folder) for source in (self._permanent, self._temp)}
        sources = []
        for parent in (*folders.projects, folders.user):
            folder, is_users = parent / "agents", parent is folders.user
            # People link one of these folders to another, to share its agents.
            if os.path.lexists(folder) and os.path.realpath(folder) not in seen:
                seen.add(os.path.realpath(folder))
                label = f"{self._workspace.display(folder)}/"
                name = "user" if is_users else "project"
                source = AgentSource(
                    "claude",
                    folder,
                    label,
                    name=name,
                    follows_links=is_users,
                    link_boundary=self._workspace.link_boundary or parent.parent,
                )
                sources.append(source)
        return sources

    @cached_property
    def _plugin_index(self) -> PluginIndex:
        return PluginIndex(self._workspace, self._settings.plugins, self.claude_folders)

    @cached_property
    def skills(self) -> "SkillIndex":
        from agentctl.catalog.skills import SkillIndex

        return SkillIndex(self._workspace, self.claude_folders, self._plugin_index.enabled)

    @cached_property
    def _plugin_sources(self) -> dict[str, list[AgentSource]]:
        """Sources by plugin name. The settings and several marketplaces may use the same name."""
        sources: dict[str, list[AgentSource]] = {}
        for plugin in self._plugin_index.enabled:
            sources.setdefault(plugin.name, []).append(_plugin_source(plugin))
        return sources

    @cached_property
    def _sources(self) -> list[AgentSource]:
        plugins = chain.from_iterable(self._plugin_sources.values())
        own = [self._packaged, self._permanent, self._temp]
        return [*own, *self._claude_sources, *plugins, self.registrations]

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
        """Every agent, including shadowed and duplicate ones."""
        groups = (group for source in self._sources for group in self._agents_in(source).values())
        return list(chain.from_iterable(groups))

    def reachable(self) -> list[AgentSpec]:
        """The agents that are not shadowed by another of the same name."""
        shadowed = self.shadowed()
        return [agent for agent in self.agents() if agent.path not in shadowed]

    def persistent(self) -> list[AgentSpec]:
        """The reachable agents except temp agents, which any run's cleanup may remove."""
        return [agent for agent in self.reachable() if agent.kind != "temp"]

    def named(self, name: str, kind: AgentKind) -> list[AgentSpec]:
        """The agents of one kind with exactly this name. More than one is a duplicate."""
        if kind not in self._by_name:
            index = self._by_name[kind] = {}
            for source in (candidate for candidate in self._sources if candidate.kind == kind):
                for agent in chain.from_iterable(self._agents_in(source).values()):
                    index.setdefault(agent.name, []).append(agent)
        return list(self._by_name[kind].get(name, ()))

    def shadowed(self) -> dict[str | None, AgentSpec]:
        """Maps the path of each shadowed agent to the agent that its name resolves to."""
        winners: dict[str, AgentSpec] = {}
        shadowed = {}
        own = [self._permanent, self._temp, self._packaged]
        for source in dict.fromkeys([*own, *self._sources]):
            for agent_id, agents in self._agents_in(source).items():
                winner = winners.setdefault(agent_id, agents[0])
                if source.kind != "plugin" and (builtin := find_builtin(agents[0].name)):
                    winner = self._packaged.contents.agents[builtin][0]
                if winner is not agents[0]:
                    shadowed.update({agent.path: winner for agent in agents})
        return shadowed

    def builtin_clashes(self, agents: Iterable[AgentSpec]) -> dict[str, str]:
        """By id, a message for each built-in in `agents` that shadows one of the user's own."""
        builtins = {agent.id for agent in agents if agent.kind == "builtin"}.intersection(BUILTINS)
        clashes: dict[str, str] = {}
        for source in (self._permanent, self._temp, *self._claude_sources) if builtins else ():
            for own, *_ in self._agents_in(source).values():
                if (builtin := find_builtin(own.name)) and builtin in builtins:
                    message = messages.builtin_comes_first(self._workspace, builtin, own)
                    clashes.setdefault(builtin, message)
        return clashes

    def files(self) -> list[CatalogFile]:
        """Every markdown agent file except the packaged ones, in source order, parsed uncached."""
        return [file for source in self._sources[1:-1] for file in self._files_in(source)]

    def _files_in(self, source: AgentSource) -> Iterator[CatalogFile]:
        file = partial(CatalogFile, kind=source.kind, source=source.name)
        for agent_id, agents in source.contents.agents.items():
            for agent in agents:
                path = Path(agent.path or "")
                try:
                    parsed, export_of = (
                        parse_agent_file(path),
                        source.contents.exports.get(agent.path),
                    )
                    hidden = self._is_hidden(source, agent)
                    yield file(
                        path=path, id=agent_id, agent=parsed, export_of=export_of, hidden=hidden
                    )
                except InvalidInput as error:  # It has changed since the folder was read.
                    yield file(path=path, id=agent_id, reason=error.message, hint=error.hint)
        for skipped in source.contents.skipped:
            intended_id = skipped.ids[-1] if skipped.ids else None
            yield file(path=skipped.path, id=intended_id, reason=skipped.reason, hint=skipped.hint)

    def _agents_in(self, source: AgentSource) -> dict[str, list[AgentSpec]]:
        if not source.contents.exports:
            return source.contents.agents
        if source not in self._visible:
            self._visible[source] = {
                agent_id: kept
                for agent_id, agents in source.contents.agents.items()
                if (kept := [agent for agent in agents if not self._is_hidden(source, agent)])
            }
        return self._visible[source]

    def _is_hidden(self, source: AgentSource, agent: AgentSpec) -> bool:
        original = source.contents.exports.get(agent.path)
        return original is not None and any(
            candidate.path not in other.contents.exports
            for other in self._sources
            for candidate in other.contents.agents.get(original, ())
        )

    def problems(self) -> list[str]:
        """Warnings about unreadable files, duplicate names, plugins and the registry."""
        problems = []
        for source in self._sources:
            for skipped in source.contents.skipped:
                path = self._workspace.display(skipped.path)
                problems.append(f"Skipped {path}: {skipped.reason} {skipped.hint or ''}".rstrip())
            for agents in self._agents_in(source).values():
                if len(agents) > 1:
                    problems.append(messages.duplicate_error(self._workspace, agents).message)
        if self._above and (left := self._left_above()):
            problems.append(messages.left_above(self._above._workspace, list(left)))
        return [*problems, *self.plugin_problems(), *self._registry_problems()]

    @cached_property
    def _above(self) -> "Catalog | None":
        above = self._workspace.above
        return Catalog(above, self._settings, self._env) if above else None

    def _left_above(self) -> dict[str, AgentSpec]:
        """By name, the agents of the workspace above the repository that this one lacks."""
        if self._above is None:
            return {}
        own = {agent.name for agent in self._own_agents()}
        return {agent.name: agent for agent in self._above._own_agents() if agent.name not in own}

    def _own_agents(self) -> Iterator[AgentSpec]:
        for source in (self._temp, self._permanent, self.registrations):
            yield from chain.from_iterable(source.contents.agents.values())

    @property
    def plugins(self) -> list[Plugin]:
        return self._plugin_index.enabled

    def plugin_problems(self) -> list[str]:
        """Warnings about the plugins' lists, manifests and folders."""
        return self._plugin_index.problems

    def resolve(self, reference: str) -> Resolution:
        """Resolves `name`, `$name`, `plugin:name`, `orchestration:name` or a card's id."""
        reference = unicodedata.normalize("NFC", reference)
        if reference.startswith(ID_SCHEME):
            reference = self._name_for_card_id(reference)
        name = reference.removeprefix("$").removeprefix(NAMESPACE)
        order = self._search_order(reference, name)
        for position, (source, agent_id) in enumerate(order):
            if agents := self._agents_in(source).get(agent_id):
                if len(agents) > 1:
                    raise messages.duplicate_error(self._workspace, agents)
                later = order[position + 1 :]
                shadowed = (self._agents_in(other).get(other_id, ()) for other, other_id in later)
                searched = [earlier for earlier, _ in order[:position]]
                reason = messages.explain_resolution(self._workspace, agents[0], source, searched)
                return Resolution(agents[0], reason, tuple(chain.from_iterable(shadowed)))
            # Falling through to the next source would run a different agent than intended.
            for skipped in source.contents.skipped:
                if agent_id in skipped.ids:
                    path = self._workspace.display(skipped.path)
                    message = f"The agent {name!r} cannot be used. {path}: {skipped.reason}"
                    raise AgentNotFound(name, message, skipped.hint, broken_file=str(skipped.path))
        raise self._not_found(reference, name, [source for source, _ in order])

    def _name_for_card_id(self, card_id: str) -> str:
        """The agent name for a card id. A remote card picks its own id, so ids can clash."""
        bare = card_id.removeprefix(ID_SCHEME)
        names = self.registrations.names_with_card_id(card_id)
        if names and bare not in names:
            with suppress(AgentNotFound):
                names.append(self.resolve(bare).agent.name)
        if len(names) > 1:
            raise InvalidInput(f"{card_id} is the id of {' and '.join(names)}.", "Give the name.")
        return names[0] if names else bare

    def _search_order(self, reference: str, name: str) -> list[tuple[AgentSource, str]]:
        """The sources to search for a name, in order, each with the id to look up."""
        if ":" in name:
            plugin = reference.partition(":")[0]
            return [(source, name) for source in self._plugin_sources.get(plugin, ())]
        is_temp = reference[:1] == "$"
        sources = [self._temp, self._permanent] if is_temp else [self._permanent, self._temp]
        if name in DESIGNERS:
            sources.append(self._packaged)
        if not is_temp:
            # A plugin may have the same name as agentctl's own namespace.
            plugins = self._plugin_sources.get(NAMESPACE.removesuffix(":"), ())
            sources += [*self._claude_sources, *plugins]
        order = [(source, NAMESPACE + name) for source in sources]
        if not is_temp and os.path.lexists(self.registrations.folder):
            # Last, so that no registration can take the prompts meant for a local agent.
            order.append((self.registrations, self.registrations.id_of(name)))
        if builtin := find_builtin(reference):
            order.insert(0, (self._packaged, builtin))
        return order

    def _not_found(self, reference: str, name: str, searched: list[AgentSource]) -> AgentNotFound:
        if (expired := self.registrations.find_expired(name)) and expired.remote:
            return messages.expired_error(reference, name, expired.remote.card_url)
        error = messages.not_found_error(
            self._workspace, reference, name, searched, self.agents(), self._plugin_sources
        )
        if self._above and name in self._left_above():
            error.hint = messages.left_above(self._above._workspace, [name])
        return error

    def _registry_problems(self) -> Iterable[str]:
        if error := self.registry_error():
            return [f"{error.message} {error.hint}"]
        label = self._workspace.display(self.registry.path)
        return audit_registry(self.registry, label, self._permanent)


def _packaged_id(_file: Path, name: str) -> str:
    return NAMESPACE + name if name in DESIGNERS else name


def _plugin_source(plugin: Plugin) -> AgentSource:
    def id_for(file: Path, name: str) -> str:
        base = next(path for path in plugin.agent_paths if file.is_relative_to(path))
        subfolders = file.relative_to(base).parts[:-1]
        return ":".join([plugin.name, *map(to_valid_name, subfolders), name])

    folder = plugin.agent_paths[0] if len(plugin.agent_paths) == 1 else plugin.root
    label = f"the plugin {plugin.name!r}"
    return AgentSource(
        "plugin",
        folder,
        label,
        id_for,
        plugin.source,
        plugin.agent_paths,
        link_boundary=plugin.root,
    )
