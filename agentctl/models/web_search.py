"""`WebSearch` as the provider's own tool, which runs inside a request."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from pydantic_ai import messages as chat
from pydantic_ai.native_tools import WebSearchTool
from pydantic_ai.settings import ModelSettings

from agentctl.core.model import Request, ToolResult
from agentctl.models.backends.connection import Connection

# For one request. A budget must reserve for each, so it gets fewer.
MAX_SEARCHES, BUDGETED_SEARCHES = 8, 3
# No provider limits a search's results, so this is an estimate, not a bound.
RESULT_TOKENS = 15_000


class WebSearch(msgspec.Struct, frozen=True):
    tool: WebSearchTool
    searches: int
    """The most that one request is taken to make."""
    settings: ModelSettings = msgspec.field(default_factory=ModelSettings)

    def max_input_tokens(self, tokens: int) -> int:
        """After each search the model reads everything again, with the results so far."""
        return sum(tokens + done * RESULT_TOKENS for done in range(self.searches + 1))


def web_search_for(
    connection: Connection, request: Request, warn: Callable[[str], None]
) -> WebSearch | None:
    """The search to offer, if the request may search. Warns if the model cannot."""
    if not request.web_search:
        return None
    has_tools, has_budget = bool(request.toolbox.definitions), request.gate.has_budget
    if problem := search_problem(connection, has_tools=has_tools, has_budget=has_budget):
        warn(f"WebSearch is not offered: {connection.ref} {problem}.")
        return None
    if has_budget:
        warn(
            f"A budget sets aside {RESULT_TOKENS:,} tokens for each web search. Providers do not "
            "limit the results, so longer ones can exceed the budget."
        )
    searches = BUDGETED_SEARCHES if has_budget else MAX_SEARCHES
    if connection.model.system == "anthropic":
        return WebSearch(WebSearchTool(max_uses=searches), searches)
    if connection.takes_max_tool_calls:
        settings = ModelSettings(extra_body={"max_tool_calls": searches})
        return WebSearch(WebSearchTool(), searches, settings)
    return WebSearch(WebSearchTool(), searches)


def search_problem(connection: Connection, *, has_tools: bool, has_budget: bool) -> str | None:
    """Why the model cannot search, as the rest of a sentence about it."""
    model = connection.model
    if WebSearchTool not in model.profile.get("supported_native_tools", ()):
        return "has no search of its own. An MCP server can supply one"
    if has_tools and not model.profile.get("google_supports_tool_combination", True):
        return "cannot combine its search with other tools"
    if has_budget and not (model.system == "anthropic" or connection.takes_max_tool_calls):
        return "takes no limit on its searches, so a budget could not be kept"
    return None


def searches_in(response: chat.ModelResponse) -> Iterator[tuple[dict[str, Any], ToolResult]]:
    """The arguments and the sources of each search that the provider made."""
    for call, returned in response.native_tool_calls:
        if call.tool_name == WebSearchTool.kind:
            content = returned.content
            error = content.get("error_code") if isinstance(content, dict) else None
            sources = "\n".join(_addresses(content)) or "[The provider named no sources.]"
            yield call.args_as_dict(), ToolResult(str(error or sources), ok=not error)


def _addresses(content: object) -> Iterator[str]:
    if isinstance(content, dict):
        yield from (str(content[key]) for key in ("url", "uri") if content.get(key))
        content = list(content.values())
    if isinstance(content, list):
        for item in content:
            yield from _addresses(item)
