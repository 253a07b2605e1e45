"""Trust in the programs that a project's files name: its hooks, and its agents' MCP servers.

Trust covers a setting's text, not the file or the agent that holds it. So it can be checked for
an agent from a stored Plan or a Temporal client, whose `source` and `path` could be anything.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from agentctl.catalog import trust
from agentctl.catalog.claude_settings import SettingsFile
from agentctl.catalog.hooks import parse_hooks
from agentctl.catalog.mcp_servers import defined_servers
from agentctl.catalog.plugin_hooks import PluginHooks, read_plugin_hooks
from agentctl.catalog.plugins import PluginIndex
from agentctl.core.agent import AgentSpec
from agentctl.project.claude_settings import settings_files
from agentctl.project.project import Project

_SETTINGS_KEYS = ("hooks", "disableAllHooks")


class ProgramSetting(NamedTuple):
    """A setting that starts programs, or turns the user's off."""

    owner: str
    """The file or agent that has it, for messages."""
    key: str
    value: Any

    @property
    def has_effect(self) -> bool:
        """False for a table of hooks of which none could run, even with trust."""
        return self.key != "hooks" or bool(parse_hooks(self.value, self.owner)[0])

    @property
    def digest(self) -> str:
        text = json.dumps([self.key, self.value], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()


class PluginsWithHooks(NamedTuple):
    own: list[PluginHooks]
    """The user has installed and enabled these."""
    added: list[PluginHooks]
    """A project's settings enable these, or `[plugins]` names them."""
    turned_off: list[PluginHooks]
    """The user's own, which a project's settings disable."""


def plugin_switch(hooks: PluginHooks) -> ProgramSetting:
    """The setting by which a project disables a plugin of the user's."""
    return ProgramSetting(hooks.source, "enabledPlugins", {hooks.plugin.source: False})


class ProgramTrust:
    """What the user has trusted in a workspace, as it stood when first asked."""

    def __init__(self, project: Project) -> None:
        self._project = project

    @cached_property
    def settings_files(self) -> list[SettingsFile]:
        return settings_files(self._project)

    @cached_property
    def agents(self) -> list[AgentSpec]:
        return self._project.catalog().agents()

    @cached_property
    def plugins(self) -> PluginsWithHooks:
        catalog = self._project.catalog()
        claude, enabled = catalog.claude_folders, catalog.plugins
        own = PluginIndex(self._project.workspace, {}, replace(claude, projects=())).enabled
        return PluginsWithHooks(
            [read_plugin_hooks(plugin, claude) for plugin in own if plugin in enabled],
            [read_plugin_hooks(plugin, claude) for plugin in enabled if plugin not in own],
            [read_plugin_hooks(plugin, claude) for plugin in own if plugin not in enabled],
        )

    def allows(self, key: str, value: Any) -> bool:
        """Whether the user has trusted this value here, or has it in an agent of their own."""
        digest = ProgramSetting("", key, value).digest
        return digest in self._trusted or digest in self._own

    def untrusted(self, agents: Iterable[AgentSpec] | None = None) -> list[ProgramSetting]:
        """The settings that lack trust: the project's, and those of these agents, or of all."""
        return [found for found in self.needed(agents) if found.digest not in self._trusted]

    def needed(self, agents: Iterable[AgentSpec] | None = None) -> list[ProgramSetting]:
        """The settings that need trust, whether or not they have it."""
        display = self._project.workspace.display
        found = [
            ProgramSetting(display(file.path), key, file.values[key])
            for file in self.settings_files
            for key in _SETTINGS_KEYS
            if file.is_from_project and file.values.get(key)
        ]
        for plugin in self.plugins.added:
            found += (ProgramSetting(plugin.source, "hooks", table) for table in plugin.tables)
        found += (plugin_switch(plugin) for plugin in self.plugins.turned_off if plugin.tables)
        for agent in self.agents if agents is None else agents:
            found += (each for each in self._settings_of(agent) if each.digest not in self._own)
        return [each for each in found if each.has_effect]

    def grant(self, settings: Iterable[ProgramSetting]) -> None:
        """Adds to what is trusted."""
        if digests := {setting.digest for setting in settings}:
            trust.trust_programs(self._project.workspace, digests)
            self._trusted.update(digests)

    @cached_property
    def _trusted(self) -> set[str]:
        return trust.trusted_programs(self._project.workspace)

    @cached_property
    def _own(self) -> set[str]:
        own = (agent for agent in self.agents if (agent.kind, agent.source) == ("claude", "user"))
        return {setting.digest for agent in own for setting in self._settings_of(agent)}

    def _settings_of(self, agent: AgentSpec) -> Iterator[ProgramSetting]:
        # Claude Code runs no hooks of a plugin's agent, and neither do we.
        hooks = "" if agent.kind == "plugin" else agent.options.hooks
        servers = defined_servers(agent)
        for key, text in (("hooks", hooks), ("mcpServers", servers and json.dumps(servers))):
            if text:
                path = agent.path and self._project.workspace.display(Path(agent.path))
                yield ProgramSetting(path or agent.name, key, json.loads(text))


def by_name(settings: Iterable[ProgramSetting]) -> dict[str, Any]:
    """The settings as they are shown to the user."""
    named: dict[str, Any] = {}
    for setting in settings:
        name = f"{setting.owner}: {setting.key}"
        # A plugin may have several tables, and none may be trusted unseen.
        is_taken = named.get(name, setting.value) != setting.value
        named[f"{name} ({setting.digest[:8]})" if is_taken else name] = setting.value
    return named
