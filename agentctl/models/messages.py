"""The message history of a tool loop, its token estimate, and the stored form of a response."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec
from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_ai import messages as chat
from pydantic_ai.tools import ToolDefinition

from agentctl.core.model import PDF, Attachment, EarlierCompaction, ModelError, Request, ToolResult
from agentctl.core.text import replace_surrogates, replace_surrogates_in_json
from agentctl.models.backends.connection import Connection
from agentctl.models.opening import Content, chat_messages, content_of, conversation_of
from agentctl.models.transcript import describe_tool_use

# What providers add to the text: a chat template, tool instructions, message delimiters.
TEMPLATE_TOKENS = 200
TOOL_USE_TOKENS = 1000
MESSAGE_TOKENS = 50
# gpt-4o-mini counts up to 48,000 tokens for an image, where an attachment allows for 4,500.
_MINI_FILE_FACTOR = 11
# The results of these tools are instructions: a skill, or the user's own answer.
_INSTRUCTING_TOOLS = ("Skill", "AskUserQuestion")
# The stored form of `ModelMessagesTypeAdapter`, without the time to build a schema for requests.
_RESPONSES = TypeAdapter(
    list[chat.ModelResponse],
    config=ConfigDict(defer_build=True, ser_json_bytes="base64", val_json_bytes="base64"),
)


class ModelInput(msgspec.Struct, frozen=True):
    """What one request sends."""

    messages: list[chat.ModelMessage]
    max_tokens: int
    """An upper bound on its tokens."""
    estimated_tokens: int
    tools: list[ToolDefinition] = []
    is_summary: bool = False


class Exchange(msgspec.Struct):
    """A response, and what was sent back to it. Sizes are upper bounds in tokens."""

    response: chat.ModelResponse
    results: Sequence[ToolResult]
    returns: list[chat.ToolReturnPart]
    result_sizes: list[int]
    size: int
    """Of all but the results."""
    prompts: list[chat.UserPromptPart] = []


class MessageHistory:
    """All messages of a tool loop. `CompactedHistory` gives those that are sent."""

    def __init__(self, request: Request, connection: Connection) -> None:
        self._takes_images, self._takes_pdfs = connection.takes_images, connection.takes_pdfs
        self._file_factor = _MINI_FILE_FACTOR if "gpt-4o-mini" in connection.ref else 1
        self._with_files: list[tuple[chat.ToolReturnPart, ToolResult]] = []
        definitions = request.toolbox.definitions
        self.tools = [
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=tool.parameters,
                strict=False,
            )
            for tool in definitions
        ]
        self.binds_thinking = bool(
            dict(connection.model.profile).get("anthropic_binds_thinking_blocks")
        )
        self._request = request
        self.exchanges: list[Exchange] = []
        self.instructions: dict[str, int] = {}
        """What must stay in the context of the results, each with the first turn that had it."""
        self._fixed_size = TEMPLATE_TOKENS + token_upper_bound(request.system)
        if definitions:
            schemas = (json.dumps([t.name, t.description, t.parameters]) for t in definitions)
            self._fixed_size += TOOL_USE_TOKENS + token_upper_bound(*schemas)
        self._opening_sizes: dict[EarlierCompaction, int] = {}
        self.max_input_tokens = self.opening_size(None)
        """An upper bound on the next request's input."""
        self.lacks_files = not all(map(self._takes, request.attachments))
        """Whether a note stands in for a file that came with the prompt."""

    def opening(self, compaction: EarlierCompaction | None) -> list[chat.ModelMessage]:
        """The system prompt, the earlier conversation, and then the prompt."""
        conversation = conversation_of(self._request, compaction)
        return chat_messages(self._request.system, conversation, self._takes)

    def opening_size(self, compaction: EarlierCompaction | None) -> int:
        """An upper bound on the tokens of `opening` and the tools."""
        compaction = compaction or EarlierCompaction()
        if compaction not in self._opening_sizes:
            texts, files = self._opening_parts(compaction)
            texts += (file.substitute("") for file in files if not self._takes(file))
            sent = sum(file.tokens for file in files if self._takes(file)) * self._file_factor
            self._opening_sizes[compaction] = self._fixed_size + token_upper_bound(*texts) + sent
        return self._opening_sizes[compaction]

    def _opening_parts(
        self, compaction: EarlierCompaction | None
    ) -> tuple[list[str], list[Attachment]]:
        texts: list[str] = []
        files: list[Attachment] = []
        for message in conversation_of(self._request, compaction):
            texts.append(message.text)
            files += message.attachments
            for use in message.tool_uses:
                texts += (describe_tool_use(use), use.name)  # The result names the tool again.
                files += use.attachments
        return texts, files

    @property
    def turns(self) -> int:
        return len(self.exchanges)

    def add(self, response: chat.ModelResponse, results: Sequence[ToolResult]) -> None:
        """Adds a response, and the result of each of its tool calls."""
        returns = list(map(self._return_part, response.tool_calls, results))
        result_sizes = list(map(self._result_size, returns, results))
        size = token_upper_bound(json.dumps(dump_response(response)["parts"]))
        size = max(size, response.usage.output_tokens)  # Its reasoning may be hidden.
        for text in filter(None, map(instructions_in, returns, results)):
            self.instructions.setdefault(text, self.turns)
        self.exchanges.append(Exchange(response, results, returns, result_sizes, size))
        if has_usage(response):
            # The provider's count replaces our estimate, which is about 4 times too high.
            self.max_input_tokens = response.usage.input_tokens + response.usage.output_tokens
        else:
            self.max_input_tokens += size
        self.max_input_tokens += sum(result_sizes)

    def _result_size(self, part: chat.ToolReturnPart, result: ToolResult) -> int:
        texts = (part.tool_name, part.tool_call_id, part.model_response_str())
        files = sum(file.tokens for file in result.attachments if self._takes(file))
        return token_upper_bound(*texts) + files * self._file_factor

    def drop_files(self) -> bool:
        """Puts notes in place of images and PDFs, now and later. Returns whether there were any."""
        dropped, self._with_files = self._with_files, []
        had_files = bool(dropped) or any(map(self._takes, self._opening_parts(None)[1]))
        if had_files:
            self._takes_images = self._takes_pdfs = False
            self._opening_sizes.clear()
        for part, result in dropped:
            part.content = self._content(result)
        return had_files

    def _return_part(self, call: chat.ToolCallPart, result: ToolResult) -> chat.ToolReturnPart:
        part = chat.ToolReturnPart(
            tool_name=call.tool_name,
            content=self._content(result),
            tool_call_id=call.tool_call_id,
            outcome="success" if result.ok else "failed",
        )
        if part.files:
            self._with_files.append((part, result))
        return part

    def _content(self, result: ToolResult) -> Content:
        return content_of(result.text, result.attachments, self._takes)

    def _takes(self, file: Attachment) -> bool:
        return self._takes_pdfs if file.media_type == PDF else self._takes_images

    def add_prompt(self, text: str) -> None:
        """Adds a user's message after the latest response."""
        self.exchanges[-1].prompts.append(chat.UserPromptPart(text))
        self.exchanges[-1].size += token_upper_bound(text)
        self.max_input_tokens += token_upper_bound(text)


def instructions_in(part: chat.ToolReturnPart, result: ToolResult) -> str:
    """The part of a result that must stay in the context."""
    is_instruction = result.ok and part.tool_name in _INSTRUCTING_TOOLS
    return replace_surrogates(result.text if is_instruction else result.instructions)


def token_upper_bound(*texts: str) -> int:
    """Count bytes, since no token is shorter than a byte."""
    return sum(MESSAGE_TOKENS + len(text.encode(errors="replace")) for text in texts)


def has_usage(response: chat.ModelResponse) -> bool:
    """Whether the response has token counts. Some servers report none, and some report zeros."""
    usage = response.usage
    return not usage.unmeasured_requests and usage.input_tokens > 0 and usage.output_tokens >= 0


def as_stored(response: chat.ModelResponse) -> chat.ModelResponse:
    """The response, equal to what a resumed step would load. Raises if it cannot be stored."""
    # Storing would not change plain text, and the schema for it takes long to build.
    return response if _is_plain_text(response) else load_response(dump_response(response))


def _is_plain_text(response: chat.ModelResponse) -> bool:
    """Whether it has only text, and all that the server sent with it is fit to be stored."""
    parts = [p for p in response.parts if isinstance(p, chat.TextPart) and not p.citations]
    names = [response.model_name, response.provider_response_id, *(part.id for part in parts)]
    texts = [names, response.provider_details, *([p.content, p.provider_details] for p in parts)]
    counts = [value for name, value in vars(response.usage).items() if name.endswith("_tokens")]
    return (
        len(parts) == len(response.parts)
        and all(isinstance(name, str | None) for name in names)
        and all(type(count) is int for count in (*counts, *response.usage.details.values()))
        and texts == replace_surrogates_in_json(texts)
    )


def dump_response(response: chat.ModelResponse) -> dict[str, Any]:
    """The response as JSON data, for the journal."""
    data = replace_surrogates_in_json(_RESPONSES.dump_python([response], warnings="error"))
    reply: dict[str, Any] = _RESPONSES.dump_python(_RESPONSES.validate_python(data), mode="json")[0]
    return reply


def load_response(reply: dict[str, Any]) -> chat.ModelResponse:
    try:
        (response,) = _RESPONSES.validate_python([reply])
    except ValidationError:
        raise ModelError(
            "The step's earlier turns were made by another kind of model.",
            "Run the step again from its start.",
            restart=True,
        ) from None
    return response
