"""The secrets of remote agents, outside every workspace and readable by the owner alone.

Each is filed under a random handle with the origin that it was given for. So a project's files can
neither guess their way to a secret nor point one at another server.
"""

import re
import secrets
from pathlib import Path

import msgspec
import platformdirs

from agentctl.core.addresses import origin_of
from agentctl.disk import sync_folder, write_new

_HANDLE = re.compile(r"[0-9a-f]{32}")


class _Entry(msgspec.Struct):
    origin: str
    secret: str


def keep(url: str, secret: str) -> str:
    """Gives the handle."""
    handle = secrets.token_hex(16)
    _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    write_new(_folder() / handle, msgspec.json.encode(_Entry(origin_of(url), secret)), mode=0o600)
    sync_folder(_folder())
    return handle


def secret_for(handle: str | None, url: str) -> str | None:
    """None unless there is one, and it was given for this address's origin."""
    if not _HANDLE.fullmatch(handle or ""):
        return None
    try:
        entry = msgspec.json.decode((_folder() / str(handle)).read_bytes(), type=_Entry)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    return entry.secret if entry.origin == origin_of(url) else None


def forget(handle: str | None) -> None:
    if handle and _HANDLE.fullmatch(handle):
        (_folder() / handle).unlink(missing_ok=True)


def _folder() -> Path:
    return platformdirs.user_state_path("agentctl") / "keys"
