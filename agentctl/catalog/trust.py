"""A workspace's settings come with a clone, so those that give power wait for the user's trust."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import platformdirs

from agentctl.catalog.workspace import Workspace
from agentctl.disk import replace_file

_POWERFUL_KEYS = ("allow", "add_dirs", "mcp_servers", "providers")


def powerful(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those that grant a tool, start a program, send a key elsewhere or spend a subscription."""
    models = {"model": [values.get("model") or ""], "aliases": values.get("aliases", {}).values()}
    delegating = [
        k for k, names in models.items() if any("claude-code" in n.lower() for n in names)
    ]
    return {key: values[key] for key in (*_POWERFUL_KEYS, *delegating) if values.get(key)}


def is_trusted(workspace: Workspace, settings: Mapping[str, Any]) -> bool:
    """Trust is for these very values in this very folder; a change to either ends it."""
    record = _record(workspace)
    return record.is_file() and record.read_bytes() == _content(workspace, settings)


def trust(workspace: Workspace, settings: Mapping[str, Any]) -> None:
    replace_file(_record(workspace), _content(workspace, settings))


def revoke(workspace: Workspace) -> None:
    _record(workspace).unlink(missing_ok=True)


def _digest(content: bytes) -> str:
    import hashlib

    return hashlib.sha256(content).hexdigest()


def _record(workspace: Workspace) -> Path:
    name = _digest(bytes(workspace.root))[:32]
    return platformdirs.user_state_path("agentctl") / "trusted" / name


def _content(workspace: Workspace, settings: Mapping[str, Any]) -> bytes:
    digest = _digest(msgspec.json.encode(settings, order="sorted"))
    return b"%s %s\n" % (digest.encode(), bytes(workspace.root))
