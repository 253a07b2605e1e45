"""What a tool has at hand while it runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agentctl.core.supervision import Leave, Supervisor
from agentctl.tools.access import FileAccess
from agentctl.tools.grants import Grant
from agentctl.tools.shell import Shell
from agentctl.tools.sightings import Sightings
from agentctl.tools.tool import ToolError


@dataclass(frozen=True)
class Call:
    root: Path
    extra_dirs: Sequence[Path]
    shell: Shell
    supervisor: Supervisor
    sightings: Sightings
    grant: Grant

    def files(self) -> FileAccess:
        return FileAccess(self.root, self.extra_dirs, self.grant)

    async def require(self, leave: Leave) -> None:
        await require(self.supervisor, leave)


async def require(supervisor: Supervisor, leave: Leave) -> None:
    if not await supervisor.permit(leave):
        raise ToolError(
            f"Permission denied: the user did not allow {leave.tool} for {leave.subject}. "
            "Do not try to get the same result in another way."
        )
