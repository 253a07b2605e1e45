"""Reads a plugin's hooks: `hooks/hooks.json`, and those that its manifest holds or names."""

import os
import re
from pathlib import Path
from typing import Any

import msgspec

from agentctl.catalog.claude_folders import ClaudeFolders
from agentctl.catalog.files import UnreadableFile, read_text
from agentctl.catalog.plugins import Plugin
from agentctl.core.agent import IgnoredSetting

_USUAL_FILE = "hooks/hooks.json"


class PluginHooks(msgspec.Struct):
    plugin: Plugin
    variables: tuple[tuple[str, str], ...]
    tables: list[Any] = []
    """Each is like `hooks` in Claude Code's settings."""
    ignored: list[IgnoredSetting] = []

    @property
    def source(self) -> str:
        return f"the plugin {self.plugin.name}"

    def add_file(self, path: Path) -> None:
        try:
            self.add(msgspec.json.decode(read_text(path), type=dict[str, Any]))
        except UnreadableFile as error:
            self.ignored.append(IgnoredSetting("hooks", f"{path}: {error.reason}".rstrip(".")))
        except (msgspec.DecodeError, RecursionError) as error:
            self.ignored.append(IgnoredSetting("hooks", f"{path} cannot be read: {error}"))

    def add(self, document: object) -> None:
        """The table of events may stand alone, or under `hooks`."""
        table = document.get("hooks", document) if isinstance(document, dict) else document
        if table:
            self.tables.append(table)


def read_plugin_hooks(plugin: Plugin, claude: ClaudeFolders) -> PluginHooks:
    name = plugin.name if plugin.source == "settings" else plugin.source
    data = claude.user / "plugins" / "data" / re.sub(r"[^\w-]", "-", name, flags=re.ASCII)
    variables = {"CLAUDE_PLUGIN_ROOT": str(plugin.root), "CLAUDE_PLUGIN_DATA": str(data)}
    found = PluginHooks(plugin, tuple(variables.items()))
    usual = [_USUAL_FILE] if os.path.lexists(plugin.root / _USUAL_FILE) else []
    root, seen = os.path.realpath(plugin.root), set[Path]()
    for entry in (*usual, *plugin.hooks):
        if not isinstance(entry, str) or "\0" in entry:
            found.add(entry)
        elif not (path := Path(os.path.realpath(plugin.root / entry))).is_relative_to(root):
            found.ignored.append(IgnoredSetting("hooks", f"{entry} is outside the plugin"))
        elif path not in seen:
            seen.add(path)
            found.add_file(path)
    if found.tables and plugin.has_options:
        found.ignored.append(IgnoredSetting("userConfig", "hooks are not given a plugin's options"))
    return found
