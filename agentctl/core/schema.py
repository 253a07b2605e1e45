"""JSON Schemas for answers: checks a schema, and a value against it.

A schema is kept as JSON text, which is hashable and can be stored in a Plan.
"""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from agentctl.core.errors import InvalidInput

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

# It is sent with every request, and to Claude Code as one argument.
MAX_SCHEMA_BYTES = 100_000
_MAX_PROBLEMS = 5
_MAX_MESSAGE_LENGTH = 300
# Any JSON object is a valid schema, but one without these accepts every answer.
_CONSTRAINTS = ("type", "properties", "items", "enum", "const", "$ref", "anyOf", "oneOf", "allOf")
_EXAMPLE = 'A schema looks like {"type": "object", "properties": {"ok": {"type": "boolean"}}}.'


def parse_schema(text: str) -> str:
    """Like `checked_schema`, for a file's text."""
    try:
        return checked_schema(json.loads(text))
    except json.JSONDecodeError as error:
        message = f"it is not JSON ({error.msg}: line {error.lineno}, column {error.colno})"
        hint = "JSON has straight double quotes, no comments and no comma before } or ]."
        raise InvalidInput(message, hint) from None
    except (RecursionError, ValueError):
        raise InvalidInput("it nests too deeply, or has too long a number", _EXAMPLE) from None


def checked_schema(schema: object) -> str:
    """The schema as JSON text. Raises `InvalidInput` with a clause that says what is wrong."""
    if not isinstance(schema, dict) or not any(key in schema for key in _CONSTRAINTS):
        raise InvalidInput("it is not a JSON Schema: it has no `type` or `properties`", _EXAMPLE)
    from jsonschema import SchemaError

    try:
        text = json.dumps(schema, default=str, ensure_ascii=False, allow_nan=False)
        if len(text.encode()) > MAX_SCHEMA_BYTES:
            message = f"it is past the limit of {MAX_SCHEMA_BYTES:,} bytes for a schema"
            raise InvalidInput(message, "Shorten it.")
        schema = json.loads(text)
        _validator_class(schema).check_schema(schema)
        for reference in _references(schema):
            if resolve_reference(schema, reference) is None:
                message = f"its $ref {reference!r} names no part of the schema itself"
                raise InvalidInput(message, 'Put that part under $defs, as "#/$defs/NAME".')
        _validator(text).is_valid({})  # Finds a $ref that leads only to itself.
    except SchemaError as error:
        message = f"it is not a valid JSON Schema: at {error.json_path}, {error.message}"
        raise InvalidInput(message, _EXAMPLE) from None
    except RecursionError:
        raise InvalidInput("it nests too deeply, or a $ref leads to itself", _EXAMPLE) from None
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"it is not a valid JSON Schema: {error}", _EXAMPLE) from None
    return text


def resolve_reference(schema: dict[str, Any], reference: str) -> dict[str, Any] | bool | None:
    """The part of `schema` that a `$ref` names. None if there is none; nothing is fetched."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    if not reference.startswith("#"):
        return None
    registry: Registry[Any] = Registry()
    try:
        found = registry.resolver_with_root(DRAFT202012.create_resource(schema)).lookup(reference)
    # Built-in errors come from a pointer that goes on past a value, or an `$id` that is not text.
    except (Unresolvable, AttributeError, TypeError, ValueError):
        return None
    return found.contents if isinstance(found.contents, dict | bool) else None


def violations(schema: str, value: object) -> list[str]:
    """The first few ways in which a value breaks a schema that `checked_schema` gave."""
    from referencing.exceptions import Unresolvable

    from agentctl.core.schema_patterns import SlowPattern

    found = []
    try:
        for error in _validator(schema).iter_errors(value):  # type: ignore[arg-type]
            # A message quotes the value. It is never truncated: half a secret escapes redaction.
            is_short = len(error.message) <= _MAX_MESSAGE_LENGTH
            message = error.message if is_short else f"the value breaks `{error.validator}`"
            found.append(f"at {error.json_path}, {message}")
            if len(found) == _MAX_PROBLEMS:
                break
    except RecursionError:
        return ["it nests too deeply to be checked"]
    except SlowPattern as error:
        return [f"matching it against the pattern {error.args[0]!r} takes too long"]
    except Unresolvable as error:
        return [f"the schema's $ref {error.ref!r} names nothing"]
    return found


def _validator_class(schema: dict[str, Any]) -> "type[Validator]":
    from jsonschema import Draft202012Validator, validators

    if not isinstance(schema.get("$schema", ""), str):
        raise TypeError("$schema is not text")
    chosen: type[Validator] = validators.validator_for(schema, default=Draft202012Validator)
    return chosen


@lru_cache(maxsize=64)
def _validator(text: str) -> "Validator":
    from jsonschema import validators
    from referencing import Registry

    from agentctl.core.schema_patterns import KEYWORDS

    schema = json.loads(text)
    extended = validators.extend(_validator_class(schema), KEYWORDS)  # type: ignore[no-untyped-call]
    schema.pop("$schema", None)  # A $ref to the root would go back to the draft's own keywords.
    # The default registry would fetch a $ref from the network.
    validator: Validator = extended(schema, registry=Registry())
    return validator


def _references(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            if key in ("$ref", "$dynamicRef") and isinstance(inner, str):
                yield inner
            yield from _references(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _references(inner)
