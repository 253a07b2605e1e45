"""A lock on the children that finish their work after agentctl is killed: git and a run's watchdog.

They inherit it, so the OS releases it when the last of them exits. The next process waits for that.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import BinaryIO

inherited_fds: ContextVar[tuple[int, ...]] = ContextVar("inherited_fds", default=())
"""The `pass_fds` of such a child."""


@contextmanager
def children_inherit_lock(file: BinaryIO) -> Iterator[None]:
    """Locks an open file, and passes it to the children that are started during the block."""
    fcntl.flock(file, fcntl.LOCK_SH)
    token = inherited_fds.set((file.fileno(),))
    try:
        yield
    finally:
        inherited_fds.reset(token)
