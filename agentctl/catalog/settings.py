"""Loads settings from the environment, the workspace and the user's config folder."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec
import platformdirs

from agentctl.catalog.catalog import Catalog
from agentctl.catalog.files import read_text
from agentctl.catalog.names import is_valid_name, slugify
from agentctl.catalog.own_limits import OwnLimits
from agentctl.catalog.trust import is_trusted, privileged_settings, trusted_limits
from agentctl.catalog.workspace import SETTINGS_FILE, Workspace
from agentctl.core.agent import NAMESPACE
from agentctl.core.errors import InvalidInput
from agentctl.core.settings import Limits, Settings
from agentctl.core.typos import did_you_mean

_EXAMPLES = {
    "model": 'model = "openai:gpt-5"',
    "max_parallel": "max_parallel = 8",
    "max_turns": "max_turns = 50",
    "max_tokens": "max_tokens = 4096",
    "timeout": 'timeout = "5m"',
    "instructions": "instructions = false",
    "budget": "budget = 2.50",
    "allow": 'allow = ["Edit", "Bash(pytest *)"]',
    "agents": "agents.NAME = {max_turns = 20, budget = 0.50}",
    "providers": 'providers.openai.base_url = "http://localhost:8000/v1"',
    "aliases": 'aliases.NAME = "PROVIDER:MODEL"',
    "prices": 'prices."PROVIDER:MODEL" = {input = 3.0, output = 15.0}',
    "context_windows": 'context_windows."PROVIDER:MODEL" = 32768',
    "plugins": 'plugins.NAME = "DIR"',
    "usage": 'usage = "journal", or usage = "registry"',
    "worktree_setup": 'worktree_setup = "npm ci"',
}


def user_settings_paths() -> tuple[Path, Path]:
    """The user's two settings files. The second overrides the first."""
    folder = platformdirs.user_config_path("agentctl")
    return folder / "config.toml", folder / SETTINGS_FILE


class SettingsLayers:
    """The settings by where they come from.

    In `merged`, `AGENTCTL_*` variables override the workspace's, then the user's. Tables and lists
    are merged. The workspace's privileged settings, and its limits that are looser than the
    user's, apply only if trusted.
    """

    def __init__(self, workspace: Workspace, env: Mapping[str, str]) -> None:
        user = list(map(_read_settings_file, user_settings_paths()))
        local, variables = _read_settings_file(workspace.settings_path), _from_environment(env)
        privileged = privileged_settings(local)
        left_out = privileged if privileged and not is_trusted(workspace, privileged) else {}
        local = {key: local[key] for key in local if key not in left_out and key not in variables}
        own = _merge(*user, variables)
        self.own = Settings(**own)
        self.own_limits = OwnLimits(own, trusted_limits(workspace))
        local = self.own_limits.filter_settings(
            local, lambda: Catalog(workspace, self.own, env).agents()
        )
        self.merged = Settings(**_merge(*user, local, variables))


def _merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if key == "agents":
                earlier = merged.get(key, {})
                value = {n: value[n].with_defaults(earlier.get(n, Limits())) for n in value}
            if isinstance(value, dict):
                value = merged.get(key, {}) | value
            merged[key] = merged.get(key, []) + value if isinstance(value, list) else value
    return merged


def load_privileged_settings(workspace: Workspace) -> dict[str, Any]:
    """The workspace's settings that take effect only when trusted."""
    return privileged_settings(_read_settings_file(workspace.settings_path))


def _read_settings_file(path: Path) -> dict[str, Any]:
    return _SettingsFile(path, read_text(path)).values() if os.path.lexists(path) else {}


def _field_types(struct: type[msgspec.Struct]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(struct)}


def _from_environment(env: Mapping[str, str]) -> dict[str, Any]:
    values = {}
    for key, expected_type in _field_types(Settings).items():
        variable = f"AGENTCTL_{key.upper()}"
        text = env.get(variable, "").strip()
        if not text or get_origin(expected_type) in (dict, list):
            continue
        try:
            values[key] = msgspec.convert(text, expected_type, strict=False)
        except msgspec.ValidationError as error:
            message = f"{variable}={text} is not a valid value: {error}."
            raise InvalidInput(message, "Change it or unset it.") from None
    return values


class _SettingsFile(msgspec.Struct, frozen=True):
    path: Path
    text: str

    def values(self) -> dict[str, Any]:
        import tomllib

        try:
            raw = tomllib.loads(self.text)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(
                f"{self.path} is not valid TOML: {error}.",
                'Write each setting once, as key = value, with text in straight quotes ("...") '
                "and Windows paths in single ones.",
            ) from None
        values = {key: self._parse_setting(key, value) for key, value in raw.items()}
        if plugins := values.get("plugins"):
            values["plugins"] = {name: self._plugin_dir(name, plugins[name]) for name in plugins}
        if any("\0" in folder for folder in values.get("add_dirs", ())):
            raise InvalidInput(f"{self._location(('add_dirs',))}: a folder's name holds a NUL.")
        if "add_dirs" in values:
            values["add_dirs"] = [self._resolve_folder(folder) for folder in values["add_dirs"]]
        return values

    def _parse_setting(self, key: str, value: object) -> Any:
        types = _field_types(Settings)
        if key not in types:
            raise self._unknown_key_error((key,), types)
        if get_origin(types[key]) is dict and isinstance(value, dict):
            # Item by item, because msgspec's messages leave out a table's keys.
            item_type = get_args(types[key])[1]
            return {name: self._convert((key, name), value[name], item_type) for name in value}
        return self._convert((key,), value, types[key])

    def _convert(self, keys: tuple[str, ...], value: object, expected_type: Any) -> Any:
        if isinstance(value, dict) and hasattr(expected_type, "__struct_fields__"):
            for key in value:
                if key not in expected_type.__struct_fields__:
                    raise self._unknown_key_error((*keys, key), _field_types(expected_type))
        try:
            return msgspec.convert(value, expected_type)
        except msgspec.ValidationError as error:
            example = _EXAMPLES.get(keys[0])
            raise InvalidInput(
                f"{self._location(keys)}: `{'.'.join(keys)}` is not valid: {error}.",
                f"Write it like this: {example}" if example else "Change it or remove it.",
            ) from None

    def _plugin_dir(self, name: str, folder: str) -> str:
        location = self._location(("plugins", name))
        if not is_valid_name(name) or f"{name}:" == NAMESPACE:
            raise InvalidInput(
                f"{location}: a flow could not reach a plugin named {name!r}.",
                f"Give it another name, such as {slugify(f'{name} plugin')!r}.",
            )
        if not folder.strip() or "\0" in folder:
            hint = f"Write it like this: {_EXAMPLES['plugins']}"
            raise InvalidInput(f"{location}: the plugin {name!r} names no folder.", hint)
        return self._resolve_folder(folder)

    def _resolve_folder(self, folder: str) -> str:
        # Unlike `Path.expanduser`, this leaves an unknown `~user` to be reported as missing.
        expanded = os.path.expanduser(folder)  # noqa: PTH111
        return os.path.realpath(self.path.parent / expanded)

    def _unknown_key_error(self, keys: tuple[str, ...], known: Mapping[str, Any]) -> InvalidInput:
        return InvalidInput(
            f"{self._location(keys)}: `{'.'.join(keys)}` is not a setting.",
            did_you_mean(keys[-1], known) or f"Remove it. The keys are: {', '.join(known)}.",
        )

    def _location(self, keys: tuple[str, ...]) -> str:
        """`FILE:LINE` of a key. tomllib keeps no positions, so the text is searched."""
        position = 0
        for key in keys:
            pattern = re.compile(rf"""(?<![\w-]){re.escape(key)}["']?[ \t]*[=.\]]""")
            for match in pattern.finditer(self.text, position):
                line_start = self.text.rfind("\n", 0, match.start()) + 1
                if "#" not in self.text[line_start : match.start()]:
                    position = match.start()
                    break
        line = self.text.count("\n", 0, position) + 1
        return f"{self.path}:{line}"
