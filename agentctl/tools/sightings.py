"""What one step knows of each file, so that it never overwrites a change it has not seen."""

import time
from collections.abc import Mapping
from pathlib import Path

from agentctl.tools.access import digest
from agentctl.tools.patterns import encodable

_BEGAN = "began"


class Sightings:
    """Learns from the memos of results, which map a file's absolute path to its digest."""

    def __init__(self, written_at: dict[Path, int]) -> None:
        # Shared by the run's steps. A file's own time is too coarse to put lanes in order.
        self._written_at = written_at
        self._began = time.time_ns()
        self._digests: dict[str, str] = {}

    def learn(self, memo: Mapping[str, str]) -> None:
        self._digests.update((key, value) for key, value in memo.items() if key != _BEGAN)
        self._began = min(self._began, int(memo.get(_BEGAN, self._began)))

    def stamped(self, memo: Mapping[str, str]) -> dict[str, str]:
        """A resumed step began when it first did."""
        return {**memo, _BEGAN: str(self._began)}

    def is_current(self, path: Path, content: bytes | None) -> bool:
        if content is None:
            return True
        if seen := self._digests.get(encodable(str(path))):
            return seen == digest(content)
        return max(path.stat().st_ctime_ns, self._written_at.get(path, 0)) <= self._began

    def note_write(self, path: Path) -> None:
        self._written_at[path] = time.time_ns()
