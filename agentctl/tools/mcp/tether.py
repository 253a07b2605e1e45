"""Ties an MCP server's process group to this process, so that none of it is left running."""

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TextIO

from mcp import StdioServerParameters
from mcp.client import Transport
from mcp.client.stdio import stdio_client

# A watcher ends the group when our end of the pipe closes, as it does even if we are killed.
# The `mcp` package passes no descriptor on, so the pipe has a name. Holding it open for writing
# (4) keeps the opening for reading (3) from blocking.
_LAUNCHER = """
exec 4<>"$1" 3<"$1" 4>&-
command -p rm -r "${1%/*}"
shift
"$BASH" --norc -c 'read -r; kill -KILL 0' <&3 >/dev/null 2>&1 &
exec "$@" 3<&-
"""


def tethered_server(
    stack: AsyncExitStack, words: Sequence[str], env: Mapping[str, str], root: Path, errors: TextIO
) -> Transport:
    """The transport to a server whose process group is killed when `stack` closes."""
    pipe = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="agentctl-mcp-")), "tether")
    os.mkfifo(pipe)
    stack.callback(os.close, os.open(pipe, os.O_RDWR))
    process = StdioServerParameters(
        # The server's own PATH need not lead to bash.
        command=shutil.which("bash") or "bash",
        args=["--norc", "-c", _LAUNCHER, "bash", str(pipe), *words],
        env=dict(env),
        cwd=root,
    )
    return stdio_client(process, errors)
