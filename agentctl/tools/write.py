from codecs import BOM_UTF8
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from agentctl.core.model import ToolResult
from agentctl.core.text import counted
from agentctl.tools.call import Call
from agentctl.tools.changes import change_file, line_ending
from agentctl.tools.output import lines_of
from agentctl.tools.tool import Arguments, Tool, ToolError


class WriteArguments(Arguments):
    file_path: Annotated[str, Meta(description="Absolute, or relative to the workspace.")]
    content: Annotated[str, Meta(description="The whole text of the file.")]


async def write(arguments: WriteArguments, call: Call) -> ToolResult:
    name, content = arguments.file_path, arguments.content.encode()
    size = counted(len(lines_of(arguments.content)), "line")

    def revise(path: Path, before: bytes | None) -> tuple[bytes, str]:
        if before is None:
            return content, f"Created {name} ({size})."
        after = _in_the_manner_of(before, content)
        if after != before and not call.sightings.is_current(path, before):
            raise ToolError(
                f"Not written: {name} has changed since you last read it, or since your task "
                "began. Read it again and keep that change, or use Edit."
            )
        return after, f"Wrote {name} ({size})."

    return await change_file("Write", name, revise, call)


def _in_the_manner_of(before: bytes, content: bytes) -> bytes:
    if line_ending(before) == b"\r\n":
        content = content.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    return BOM_UTF8 + content.removeprefix(BOM_UTF8) if before.startswith(BOM_UTF8) else content


WRITE = Tool(
    "Write",
    "Create a file, with its folders, or replace all of one. To change a part, use Edit.",
    WriteArguments,
    write,
)
