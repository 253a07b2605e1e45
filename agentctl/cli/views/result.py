"""A run's result: rendered on a terminal, and as it is in a pipe."""

from markdown_it import MarkdownIt
from rich.markdown import Markdown

from agentctl.cli.output import console, plain

_MOST_RENDERED = 200_000


def show_markdown(text: str) -> None:
    text = plain(text)
    if len(text) > _MOST_RENDERED:
        print(text, flush=True)
        return
    markdown = Markdown("", hyperlinks=False)
    # Rich drops what looks like HTML, such as `List<String>`, and joins lines.
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    markdown.parsed = parser.disable(["entity", "reference"]).parse(text)
    for token in (child for block in markdown.parsed for child in block.children or ()):
        if token.type == "softbreak":
            token.type = "hardbreak"
    console().print(markdown)
