"""A response is stored in pydantic-ai's own form, which is what earlier releases wrote."""

import msgspec
import pytest
from pydantic_ai import messages as chat
from pydantic_ai.usage import RequestUsage
from pydantic_core import PydanticSerializationError

from agentctl.core.model import ModelError
from agentctl.models.messages import as_stored, dump_response, load_response

RESPONSE = chat.ModelResponse(
    parts=[
        chat.ThinkingPart("Hm.", signature="signed", provider_name="anthropic"),
        chat.TextPart("Reading."),
        chat.ToolCallPart("Read", {"file_path": "a.txt"}, "call-1"),
        chat.NativeToolCallPart("web_search", {"query": "q"}, "call-2"),
        chat.FilePart(chat.BinaryContent(b"\xff\x00", media_type="image/png")),
    ],
    usage=RequestUsage(input_tokens=7, output_tokens=3),
    provider_details={"finish_reason": "tool_calls"},
)


def test_it_is_stored_and_loaded_as_the_library_does():
    (stored,) = chat.ModelMessagesTypeAdapter.dump_python([RESPONSE], mode="json")
    assert dump_response(RESPONSE) == stored
    assert [load_response(stored)] == chat.ModelMessagesTypeAdapter.validate_python([stored])


@pytest.mark.parametrize("reply", [{"text": "Hi"}, {"kind": "request", "parts": []}])
def test_another_kind_of_reply_restarts_the_step(reply):
    with pytest.raises(ModelError, match="another kind of model"):
        load_response(reply)


def answer(text="Done.", usage=None, **fields):
    usage = usage or RequestUsage(input_tokens=7, output_tokens=3)
    return chat.ModelResponse([chat.TextPart(text)], usage=usage, **fields)


def test_a_plain_answer_is_taken_as_it_is_and_can_still_be_stored():
    plain = answer(model_name="m", provider_details={"finish_reason": "stop"})
    assert as_stored(plain) is plain
    assert load_response(dump_response(plain)) == plain


@pytest.mark.parametrize(
    "response",
    [
        RESPONSE,
        answer("a\udc00"),
        answer(provider_details={"refusal": "no\ud83d"}),
        answer(model_name="m\udc00"),
    ],
)
def test_any_other_response_gets_its_stored_form(response):
    stored = as_stored(response)
    assert stored is not response
    assert dump_response(stored) == dump_response(response)
    assert msgspec.json.encode([stored.text, stored.provider_details, stored.model_name])


@pytest.mark.parametrize(
    "fields",
    [
        {"model_name": 7},
        {"provider_response_id": 7},
        {"usage": RequestUsage(input_tokens=7.5)},
        {"usage": RequestUsage(input_tokens=7, cache_read_tokens=1.5)},
    ],
)
def test_an_answer_that_could_not_be_stored_is_refused_at_once(fields):
    with pytest.raises(PydanticSerializationError):
        as_stored(answer(**fields))
