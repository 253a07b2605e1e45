"""Holds an agent to its schema outside a flow's step: as a child, from Python or on a server.

A flow asks and repairs with the same prompts, in `flow/steps.py`, where each is a stored step.
"""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from agentctl.core.model import Answer, Model, ModelError, Request, Usage
from agentctl.flow.prompts import repair_prompt, schema_request
from agentctl.flow.schema_answers import bare_json, schema_problem


async def answer_with_schema(
    model: Model, request: Request, schema: str, repair_request: Callable[[], Awaitable[Request]]
) -> Answer:
    """The bare JSON of a valid answer. Raises `ModelError` if one repair does not give it."""
    task, wanted = request.prompt, schema_request(schema)
    first = await model.answer(replace(request, prompt=f"{task}\n\n{wanted}", schema=schema))
    problem = schema_problem(first.text, schema)
    if problem is None:
        return Answer(bare_json(first.text), first.usage)
    prompt = repair_prompt(task, first.text, problem, wanted)
    try:
        second = await model.answer(replace(await repair_request(), prompt=prompt, schema=schema))
    except ModelError as error:
        error.usage = Usage.total([first.usage, error.usage])
        raise
    usage = Usage.total([first.usage, second.usage])
    if problem := schema_problem(second.text, schema):
        raise ModelError(f"The answer {problem}, asked twice.", usage=usage, partial=second.text)
    return Answer(bare_json(second.text), usage)
