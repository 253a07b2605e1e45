"""One streamed request to a model."""

from collections.abc import AsyncGenerator, Callable

import msgspec
from pydantic_ai import exceptions as api
from pydantic_ai import messages as chat
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings

from agentctl.core.text import replace_surrogates
from agentctl.models.backends.connection import Connection
from agentctl.models.messages import ModelInput, as_stored
from agentctl.models.reply_limit import ReplyLimit
from agentctl.models.responses import is_commentary, raw_finish_reason
from agentctl.models.web_search import WebSearch


class StreamedRequest(msgspec.Struct):
    """One streamed HTTP request to a model."""

    connection: Connection
    input: ModelInput
    settings: ModelSettings
    limit: ReplyLimit
    search: WebSearch | None
    on_wait: Callable[[str], None] = lambda cause: None
    output: OutputObjectDefinition | None = None
    """The schema that the provider holds the answer to."""
    response: chat.ModelResponse = msgspec.field(
        default_factory=lambda: chat.ModelResponse(parts=[])
    )
    """What has arrived so far, as a resumed step would load it."""
    error: Exception | None = None
    _after_commentary: bool = False

    async def stream_text(self) -> AsyncGenerator[str]:
        """Send the request and yield its text. A failure is stored in `error`, not raised."""
        host = self.connection.host
        self.on_wait(f"the first byte from {host}")
        try:
            async with model_request_stream(
                self.connection.model,
                self.input.messages,
                model_settings=self.settings,
                model_request_parameters=ModelRequestParameters(
                    function_tools=self.input.tools,
                    native_tools=[self.search.tool] if self.search else [],
                    output_mode="native" if self.output else "text",
                    output_object=self.output,
                ),
                instrument=False,
            ) as stream:
                try:
                    self.on_wait(f"the first token from {host}")
                    async for event in stream:
                        self.on_wait(f"more of the reply from {host}")
                        text = _new_text(event)
                        self.limit.add_content(len(text or _new_arguments(event)))
                        if self.limit.excess:
                            break
                        if text:
                            yield self._separator(event) + replace_surrogates(text)
                finally:
                    self.response = as_stored(stream.get())
        # The SDKs do not validate a stream, so a reply of the wrong shape may raise anything.
        except Exception as error:
            self.error = error
            return
        finally:
            self.on_wait("")
        if self.response.finish_reason is None and not raw_finish_reason(self.response):
            ref = self.connection.ref
            self.error = api.ModelConnectionError(ref, "No last event", phase="read")

    def _separator(self, event: chat.ModelResponseStreamEvent) -> str:
        """A blank line between OpenAI's commentary and the message after it."""
        if not isinstance(event, chat.PartStartEvent):
            return ""
        separator = "\n\n" if self._after_commentary else ""
        self._after_commentary = is_commentary(event.part)
        return separator


def _new_text(event: chat.ModelResponseStreamEvent) -> str:
    if isinstance(event, chat.PartStartEvent) and isinstance(event.part, chat.TextPart):
        return event.part.content
    if isinstance(event, chat.PartDeltaEvent) and isinstance(event.delta, chat.TextPartDelta):
        return event.delta.content_delta
    return ""


def _new_arguments(event: chat.ModelResponseStreamEvent) -> str:
    if isinstance(event, chat.PartDeltaEvent) and isinstance(event.delta, chat.ToolCallPartDelta):
        return str(event.delta.args_delta or "")
    return ""
