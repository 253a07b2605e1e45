"""One streamed HTTP request to a model."""

from collections.abc import AsyncGenerator

from pydantic_ai import exceptions as api
from pydantic_ai import messages as chat
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from agentctl.core.text import well_formed
from agentctl.models.backends.connection import Connection
from agentctl.models.history import History, restored, stored
from agentctl.models.stops import stated_reason


class Attempt:
    def __init__(self, connection: Connection, history: History, settings: ModelSettings) -> None:
        self._connection = connection
        self._history = history
        self._settings = settings
        self.response = chat.ModelResponse(parts=[])
        """As much as arrived, in the very form that a resumed step reads back."""
        self.error: Exception | None = None

    async def pieces(self) -> AsyncGenerator[str]:
        """Send the request and yield its text. A failure ends it, and is left in `error`."""
        try:
            async with model_request_stream(
                self._connection.model,
                self._history.messages,
                model_settings=self._settings,
                model_request_parameters=ModelRequestParameters(function_tools=self._history.tools),
                instrument=False,
            ) as stream:
                try:
                    async for event in stream:
                        if text := _new_text(event):
                            yield well_formed(text)
                finally:
                    self.response = restored(stored(stream.get()))
        # The SDKs do not validate a stream, so a reply of the wrong shape may raise anything.
        except Exception as error:
            self.error = error
            return
        if self.response.finish_reason is None and not stated_reason(self.response):
            self.error = api.ModelConnectionError(
                self._connection.ref, "No last event", phase="read"
            )


def _new_text(event: chat.ModelResponseStreamEvent) -> str:
    if isinstance(event, chat.PartStartEvent) and isinstance(event.part, chat.TextPart):
        return event.part.content
    if isinstance(event, chat.PartDeltaEvent) and isinstance(event.delta, chat.TextPartDelta):
        return event.delta.content_delta
    return ""
