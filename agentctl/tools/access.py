"""The one gate between a tool and the file system."""

import hashlib
import os
import stat
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath

from agentctl.core.limits import MB
from agentctl.core.supervision import Leave
from agentctl.tools.grants import Grant
from agentctl.tools.path_scopes import PathScope, real_path, scope_for_path
from agentctl.tools.patterns import encodable
from agentctl.tools.sensitive import holds_private_key, why_protected, why_sensitive
from agentctl.tools.tool import ToolError

FILE_BYTES = 20 * MB
CALL_SECONDS = 60


class TooLarge(ToolError):
    pass


class NeedsLeave(ToolError):
    """A search passes over such a file; a call that asked for it by name asks for leave."""

    def __init__(self, path: Path, leave: Leave) -> None:
        super().__init__(f"Refused {leave.subject}. {leave.caution}")
        self.path = path
        self.leave = leave


class FileAccess:
    """What one call of one tool may see."""

    def __init__(self, root: Path, extra_dirs: Sequence[Path], grant: Grant) -> None:
        self.root = real_path(root)
        # Deepest first, so that a folder that was granted inside `.agentctl/` counts as itself.
        self._areas = sorted([self.root, *map(real_path, extra_dirs)], key=lambda a: -len(a.parts))
        self._grant = grant
        self._only = None if grant.only is None else self._compile(grant.only)
        self._never = self._compile(grant.never)
        self._deadline = time.monotonic() + CALL_SECONDS
        self._permitted: set[Path] = set()
        # A thread cannot be cancelled; this tells a search that nobody waits for it any more.
        self.abandoned = threading.Event()
        self.shown: dict[str, str] = {}
        """The digest of each file whose text the call gives to the model."""

    def permit(self, path: Path) -> None:
        self._permitted.add(path)
        self._deadline = time.monotonic() + CALL_SECONDS

    def place(self, written: str) -> Path:
        """The real path of a file or folder, existing or not, that is within the tool's reach."""
        if "\0" in written:
            raise ToolError("A path cannot hold a null character.")
        if reason := self._why_out_of_reach(self.root / written):
            raise ToolError(f"Refused {written}: {reason}.")
        return real_path(self.root / written)

    def locate(self, written: str) -> Path:
        """The real path of an existing file or folder that the call may read."""
        real = self.place(written)
        if not (self.root / written).exists():
            raise ToolError(f"{written} does not exist. Paths start from {self.root}.")
        guard = self._guard(self.root / written, why_sensitive)
        if guard is None or real in self._permitted:
            return real
        if real.is_dir():
            raise ToolError(f"{written} is not searched: {guard[1]}. Read a file in it by name.")
        raise NeedsLeave(real, self._named_leave("Read", *guard))

    def leave_to_change(self, tool: str, written: str) -> Leave:
        if guard := self._guard(self.root / written, why_protected):
            return self._named_leave(tool, *guard)
        path = self.place(written)
        if path.is_file() and holds_private_key(self.bytes_of(path).decode(errors="replace")):
            return self._named_leave(tool, path, "it holds a private key")
        return Leave(tool, encodable(self.name_of(path)), tool)

    def is_searchable(self, path: Path) -> bool:
        return not (self._why_out_of_reach(path) or self._guard(path, why_sensitive))

    def is_secret(self, written: str) -> bool:
        return self._guard(self.root / written, why_sensitive) is not None

    def area_of(self, path: Path) -> Path | None:
        return next((area for area in self._areas if path.is_relative_to(area)), None)

    def bytes_of(self, path: Path) -> bytes:
        """The content of a text file that is within reach."""
        name, status = self.name_of(path), path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise ToolError(f"{name} is a folder. Glob lists what is in it.")
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"{name} is not a regular file.")
        if status.st_size > FILE_BYTES:
            raise TooLarge(f"{name} is over the limit of {FILE_BYTES // MB} MB a file.")
        data = path.read_bytes()
        if b"\0" in data:
            raise ToolError(f"{name} is a binary file.")
        return data

    def text_of(self, path: Path, *, shown: bool = False) -> str:
        """The text of a file that has passed `locate` or `is_searchable`."""
        data = self.bytes_of(path)
        text = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
        if path not in self._permitted and holds_private_key(text):
            raise NeedsLeave(path, self._named_leave("Read", path, "it holds a private key"))
        if shown:
            self.shown[encodable(str(path))] = digest(data)
        return text

    def name_of(self, path: Path) -> str:
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    @property
    def is_out_of_time(self) -> bool:
        return self.abandoned.is_set() or time.monotonic() > self._deadline

    def _why_out_of_reach(self, path: Path) -> str | None:
        real = real_path(path)
        if self.area_of(real) is None:
            return f"it is outside the workspace, {self.root}"
        if any(scope.covers(name) for scope in self._never for name in _names(path)):
            return "the agent's disallowed tools cover it"
        if self._only is None or real.is_dir() or any(s.covers(real) for s in self._only):
            return None
        return f"the agent has this tool only for {', '.join(self._grant.only or ())}"

    def _guard(self, path: Path, why: Callable[[PurePath], str | None]) -> tuple[Path, str] | None:
        for name in _names(path):
            area = self.area_of(name)
            if area and (reason := why(name.relative_to(area))):
                return name, reason
        return None

    def _named_leave(self, tool: str, path: Path, reason: str) -> Leave:
        subject = encodable(self.name_of(path))
        rule = f"{tool}({scope_for_path(subject)})"
        return Leave(tool, subject, rule, caution=f"This file is guarded: {reason}.")

    def _compile(self, scopes: Sequence[str]) -> list[PathScope]:
        try:
            return [PathScope(scope, self.root) for scope in scopes]
        except ValueError as error:
            raise ToolError(f"The agent's tools hold a bad path pattern: {error}") from error


def digest(data: bytes | None) -> str:
    """None stands for a file that does not exist."""
    return "absent" if data is None else hashlib.sha256(data).hexdigest()


def _names(path: Path) -> list[Path]:
    """A link is judged by its target's name and by its own."""
    return list(dict.fromkeys([real_path(path), Path(os.path.normpath(path))]))
