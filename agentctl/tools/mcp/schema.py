"""Adapts an MCP tool's input schema to what providers accept.

One schema that a provider refuses fails the whole request. Each change here only loosens the
schema, and the server still checks a call against its own.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any

import msgspec

from agentctl.core.schema import resolve_reference
from agentctl.permissions.mcp_names import with_hash_suffix

Schema = dict[str, Any]

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_ROOT = (*_COMBINATORS, "$ref", "not", "enum", "const")
_SCHEMA_MAPS = ("properties", "patternProperties", "$defs", "definitions")
_SCHEMA_LISTS = (*_COMBINATORS, "prefixItems")
_SCHEMA_VALUES = ("items", "additionalProperties", "not", "if", "then", "else")
_PARAMETER_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_QUOTED_CHARACTERS = 1000


class AdaptedSchema(msgspec.Struct, frozen=True):
    schema: Schema
    server_names: dict[str, str]
    """The server's own name for each parameter that was renamed."""
    problems: list[str]
    """What providers would have refused, for a warning."""


class ListedTool(msgspec.Struct, frozen=True):
    """A tool in a server's list, under the server's name for it."""

    name: str
    description: str
    parameters: AdaptedSchema


def adapt_schema(original: Schema) -> AdaptedSchema:
    schema = deepcopy(original)
    problems = [*_drop_invalid_keywords(schema), *_flatten_root(schema)]
    for part in _subschemas(schema):
        if "$ref" in part and resolve_reference(schema, part["$ref"]) is None:
            problems.append(f"the unresolved reference {part.pop('$ref')!r}")
        types = part.get("type", [])
        if types == "array" or "array" in types:
            part.setdefault("items", {})  # It means the same, but OpenAI requires it.
    server_names = _rename_parameters(schema)
    problems += (f"the parameter name {name!r}" for name in server_names.values())
    return AdaptedSchema(schema, server_names, list(dict.fromkeys(problems)))


def _drop_invalid_keywords(schema: Schema) -> Iterator[str]:
    """Removes what JSON Schema 2020-12 does not allow, such as the forms of older drafts."""
    from jsonschema import Draft202012Validator

    errors = Draft202012Validator(Draft202012Validator.META_SCHEMA).iter_errors(schema)
    for path in [list(error.absolute_path) for error in errors]:
        while isinstance(path[-1], int):
            path.pop()
        with suppress(KeyError):  # An earlier error has removed it.
            parent: Any = schema
            for key in path[:-1]:
                parent = parent[key]
            del parent[path[-1]]
            yield f"an invalid {path[-1]!r}"


def _flatten_root(schema: Schema) -> Iterator[str]:
    """Makes the root a plain object with the parameters of all its alternatives."""
    properties, required = _parameters(schema, schema, set())
    if schema.get("type", "object") != "object":
        yield "a root that is not an object"
    if refused := {key: schema.pop(key) for key in _REFUSED_AT_ROOT if key in schema}:
        rule = f"The arguments must also match: {json.dumps(refused)[:_QUOTED_CHARACTERS]}"
        schema["description"] = f"{schema.get('description', '')} {rule}".strip()
        # It would forbid the parameters that are known only from the alternatives.
        schema.pop("unevaluatedProperties", None)
        yield from (f"{key} at its root" for key in refused)
    schema.update(type="object", properties=properties)
    if required:
        schema["required"] = required


def _parameters(part: Any, root: Schema, followed: set[str]) -> tuple[Schema, list[str]]:
    """The properties that a schema names, and those of them that every valid call has."""
    if not isinstance(part, dict):
        return {}, []
    properties, required = dict(part.get("properties", {})), list(part.get("required", ()))
    groups = [[each] for each in part.get("allOf", ())]
    groups += [part[key] for key in ("anyOf", "oneOf") if key in part]
    if isinstance(reference := part.get("$ref"), str) and reference not in followed:
        followed.add(reference)
        groups.append([resolve_reference(root, reference)])
    for alternatives in groups:
        found = [_parameters(each, root, followed) for each in alternatives]
        forms: dict[str, list[Any]] = {}
        for named, _ in found:
            for name, form in named.items():
                if form not in forms.setdefault(name, []):
                    forms[name].append(form)
        for name, each in forms.items():
            properties.setdefault(name, each[0] if len(each) == 1 else {"anyOf": each})
        required += (name for name in found[0][1] if all(name in other for _, other in found))
    return properties, list(dict.fromkeys(required))


def _subschemas(part: Any) -> Iterator[Schema]:
    if not isinstance(part, dict):
        return
    yield part
    children = [part.get(key) for key in _SCHEMA_VALUES]
    children += (child for key in _SCHEMA_LISTS for child in part.get(key, ()))
    children += (child for key in _SCHEMA_MAPS for child in part.get(key, {}).values())
    for child in children:
        yield from _subschemas(child)


def _rename_parameters(schema: Schema) -> dict[str, str]:
    """Renames those such as `$filter` or `ids[]`, which Anthropic refuses."""
    properties, renamed = schema["properties"], {}
    for name in [name for name in properties if not _PARAMETER_NAME.fullmatch(name)]:
        plain = re.sub(r"[^A-Za-z0-9_.-]", "_", name)
        if plain in properties or not _PARAMETER_NAME.fullmatch(plain):
            plain = with_hash_suffix(plain, name)
        properties[plain] = properties.pop(name)
        renamed[name] = plain
    if "required" in schema:
        schema["required"] = [renamed.get(name, name) for name in schema["required"]]
    return {plain: name for name, plain in renamed.items()}
