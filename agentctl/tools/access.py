"""The one gate between a tool and the file system."""

import os
import stat
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from agentctl.core.limits import MB
from agentctl.tools.grants import Grant
from agentctl.tools.patterns import compile_rules, encodable
from agentctl.tools.sensitive import holds_private_key, why_sensitive
from agentctl.tools.tool import ToolError

FILE_BYTES = 20 * MB
CALL_SECONDS = 60


class TooLarge(ToolError):
    pass


class FileAccess:
    """What one call of one tool may see."""

    def __init__(
        self, root: Path, extra_dirs: Sequence[Path], grant: Grant, abandoned: threading.Event
    ) -> None:
        self.root = _real(root)
        # Deepest first, so that a folder that was granted inside `.agentctl/` counts as itself.
        self._areas = sorted([self.root, *map(_real, extra_dirs)], key=lambda a: -len(a.parts))
        self._only = None if grant.only is None else _Scopes(grant.only, self.root)
        self._never = _Scopes(grant.never, self.root)
        self._abandoned = abandoned
        self._deadline = time.monotonic() + CALL_SECONDS

    def locate(self, written: str) -> Path:
        """The real path of an existing file or folder that the call may use."""
        if "\0" in written:
            raise ToolError("A path cannot hold a null character.")
        path = self.root / written
        if reason := self.why_refused(path):
            raise ToolError(f"Refused {written}: {reason}.")
        if not path.exists():
            raise ToolError(f"{written} does not exist. Paths start from {self.root}.")
        return _real(path)

    def why_refused(self, path: Path) -> str | None:
        real = _real(path)
        if self.area_of(real) is None:
            return f"it is outside the workspace, {self.root}"
        is_folder = real.is_dir()
        # A link is judged by its own name and by its target's.
        for name in dict.fromkeys([real, Path(os.path.normpath(path))]):
            area = self.area_of(name)
            if area and (reason := why_sensitive(name.relative_to(area))):
                return reason
            if self._never.cover(name):
                return "the agent's disallowed tools cover it"
        if self._only is not None and not is_folder and not self._only.cover(real):
            return f"the agent has this tool only for {self._only}"
        return None

    def area_of(self, path: Path) -> Path | None:
        return next((area for area in self._areas if path.is_relative_to(area)), None)

    def text_of(self, path: Path) -> str:
        """The text of a file that has passed `locate` or `why_refused`."""
        name, status = self.name_of(path), path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise ToolError(f"{name} is a folder. Glob lists what is in it.")
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"{name} is not a regular file.")
        if status.st_size > FILE_BYTES:
            raise TooLarge(f"{name} is over the limit of {FILE_BYTES // MB} MB a file.")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        if "\0" in text:
            raise ToolError(f"{name} is a binary file.")
        if holds_private_key(text):
            raise ToolError(f"Refused {name}: it holds a private key.")
        return text

    def name_of(self, path: Path) -> str:
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    @property
    def is_out_of_time(self) -> bool:
        return self._abandoned.is_set() or time.monotonic() > self._deadline


class _Scopes:
    """Claude Code's path rules: `.gitignore` syntax, with `//` and `~/` for absolute paths."""

    def __init__(self, scopes: Sequence[str], root: Path) -> None:
        self._scopes = scopes
        starts = {"//": Path("/"), "~/": _real(Path.home()), "./": root}
        self._rules = []
        for scope in scopes:
            start = starts.get(scope[:2])
            try:
                rules = compile_rules([scope[1:] if start else scope])
            except ValueError as error:
                raise ToolError(f"The agent's tools hold a bad path pattern: {scope}") from error
            self._rules.append((start or root, rules))

    def cover(self, path: Path) -> bool:
        return any(
            path.is_relative_to(start) and rules.match_file(encodable(str(path.relative_to(start))))
            for start, rules in self._rules
        )

    def __str__(self) -> str:
        return ", ".join(self._scopes)


def _real(path: Path) -> Path:
    # Unlike `Path.resolve`, this does not raise on a loop of links.
    return Path(os.path.realpath(path))
