from typing import Annotated

from msgspec import Meta

from agentctl.core.text import counted
from agentctl.tools.access import FileAccess
from agentctl.tools.output import lines_of, page
from agentctl.tools.reading import reading
from agentctl.tools.tool import Arguments, Tool, ToolError


class ReadArguments(Arguments):
    file_path: Annotated[str, Meta(description="Absolute, or relative to the workspace.")]
    offset: Annotated[int, Meta(ge=0, description="The line to start at, counted from 1.")] = 1
    limit: Annotated[int, Meta(ge=1, description="The most lines to return.")] = 2000


def read(arguments: ReadArguments, access: FileAccess) -> str:
    lines = lines_of(access.text_of(access.locate(arguments.file_path), shown=True))
    first = max(arguments.offset, 1)
    if not lines:
        return "[The file is empty.]"
    if first > len(lines):
        raise ToolError(f"{arguments.file_path} has only {counted(len(lines), 'line')}.")
    return page(
        (f"{number:6}\t{line}" for number, line in enumerate(lines[first - 1 :], first)),
        arguments.limit,
        lambda kept: f"The file has {len(lines):,} lines; go on with offset={first + kept}.",
    )


READ = Tool(
    "Read", "Read a text file. Each line comes with its number.", ReadArguments, reading(read)
)
