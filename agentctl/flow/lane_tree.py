"""Where a lane works, what its worktrees start from, and when it may merge them."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from agentctl.flow.host import Paused


class MergeQueue:
    """The turns of one parallel group. A lane's turn comes when those before it have ended."""

    def __init__(self, size: int) -> None:
        self._turns = [asyncio.Event() for _ in range(size + 1)]
        self._turns[0].set()
        self._ended = [False] * (size + 1)
        self._current = 0
        self._first_paused = size

    async def wait(self, turn: int) -> None:
        await self._turns[turn].wait()
        # Merging ahead of a lane that will go on later would let timing decide the result.
        if self._first_paused < turn:
            raise Paused

    def end(self, turn: int, *, paused: bool) -> None:
        self._ended[turn] = True
        if paused:
            self._first_paused = min(self._first_paused, turn)
        while self._ended[self._current]:
            self._current += 1
            self._turns[self._current].set()


class LaneTree(msgspec.Struct):
    """A lane's view of its working folder. Worktrees and snapshots are named by their keys."""

    worktree: str = ""
    """Empty for the run's own folder."""
    snapshot: str = ""
    """The folder as it was when the parallel group began. Empty outside such a group."""
    merged: tuple[str, ...] = ()
    """The worktrees that this lane has merged since then."""
    worked_in_place: bool = False
    """Whether one of its steps may have changed the folder itself since then."""
    turns: tuple[tuple[MergeQueue, int], ...] = ()
    """Its turn in each group around it, the outermost first."""

    def fork(self, snapshot: str, queue: MergeQueue, turn: int | None) -> LaneTree:
        start = self if self.snapshot else LaneTree(self.worktree, snapshot)
        return replace(start, turns=self.turns if turn is None else (*self.turns, (queue, turn)))

    def join(self, forks: Sequence[LaneTree]) -> None:
        if self.snapshot:
            known = len(self.merged)
            self.merged += tuple(key for fork in forks for key in fork.merged[known:])
            self.worked_in_place |= any(fork.worked_in_place for fork in forks)

    async def wait_for_turn(self) -> None:
        for queue, turn in self.turns:
            await queue.wait(turn)
