"""Finds the fields and values that a flow reads of an answer, and that its schema rules out.

Where a schema leaves the question open, nothing is reported.
"""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from agentctl.core.schema import resolve_reference
from agentctl.core.typos import closest_match
from agentctl.flow.plan import EACH_ELEMENT, FieldPath, format_path, is_element
from agentctl.flow.results import NOT_RUN

Schema = dict[str, Any]

# Guards read these loosely, or get them in place of an answer.
_ALWAYS_POSSIBLE = ("", "true", "false", "null", NOT_RUN)
_MAX_LISTED = 12


class Mismatch(msgspec.Struct, frozen=True):
    message: str
    hint: str


def find_mismatch(
    schema: str, name: str, path: FieldPath, value: str, *, by_filter: bool
) -> Mismatch | None:
    """What is wrong with reading `path` of the answer `name`, and comparing it with `value`."""
    return _Schemas(json.loads(schema)).mismatch(name, path, value, by_filter)


class _Schemas:
    """The parts of one schema."""

    def __init__(self, root: Schema) -> None:
        self._root = root

    def mismatch(self, name: str, path: FieldPath, value: str, by_filter: bool) -> Mismatch | None:
        schemas = [self._root]
        for part in path:
            forms = self._forms(schemas)
            inner = [schema for form in forms for schema in _inside(form, part)]
            if not inner:
                return _no_such_part(name, part, forms)
            if by_filter and part == EACH_ELEMENT:  # A filter's [] also flattens lists of lists.
                inner += [_as_dict(form["items"]) for form in self._forms(inner) if "items" in form]
            schemas, name = inner, name + format_path((part,))
        return _no_such_value(name, value, self._forms(schemas))

    def _forms(self, schemas: list[Schema]) -> list[Schema]:
        """The schemas, and all that they refer to or combine. `{}` stands for any value."""
        forms, seen, stack = [], set(), schemas[::-1]
        while stack:
            schema = stack.pop()
            if id(schema) in seen:
                continue
            seen.add(id(schema))
            parts = [part for key in ("anyOf", "oneOf", "allOf") for part in schema.get(key, ())]
            parts += [schema[key] for key in ("then", "else") if key in schema]
            parts += schema.get("dependentSchemas", {}).values()
            if "$ref" in schema:
                parts.append(resolve_reference(self._root, schema["$ref"]))
            stack += [_as_dict(part) for part in reversed(parts) if part is not False]
            if not parts or any(key in schema for key in ("properties", "items", "enum", "const")):
                forms.append(schema)
        return forms


def _as_dict(schema: object) -> Schema:
    return schema if isinstance(schema, dict) else {}


def _may_be(schema: Schema, kind: str) -> bool:
    kinds = schema.get("type", kind)
    return kind in kinds if isinstance(kinds, list) else kind == kinds


def _inside(schema: Schema, part: str | int) -> Iterator[Schema]:
    """The schemas of a field or an element."""
    properties = schema.get("properties", {})
    if part in properties:
        yield _as_dict(properties[part])
    elif part == "length":
        yield {}
    elif is_element(part):
        if _may_be(schema, "array") and not properties:
            yield {} if "prefixItems" in schema else _as_dict(schema.get("items"))
        elif _may_be(schema, "string") and not properties:
            yield {}  # Its lines are its elements.
    elif _may_be(schema, "object") and "items" not in schema:
        # Listed properties are taken as all there are, unless others are allowed expressly.
        others = schema.get("additionalProperties", not properties)
        if "patternProperties" in schema or part in schema.get("required", ()):
            yield {}
        elif others is not False:
            yield _as_dict(others)


def _no_such_part(name: str, part: str | int, forms: list[Schema]) -> Mismatch:
    fields = [field for form in forms for field in form.get("properties", ())]
    if is_element(part):
        hint = f"Its fields are {_listed(fields)}." if fields else "Read it whole."
        return Mismatch(f"by its schema, {name} is not a list", hint)
    hint = "Add the field to the schema."
    if fields:
        hint = _suggest(str(part), fields) or f"Its fields are {_listed(fields)}."
    elif any(form.get("type") == "array" for form in forms):
        hint = f"It is a list: write {name}[0].{part}, or use each."
    return Mismatch(f"by its schema, {name} has no field {part!r}", hint)


def _no_such_value(name: str, value: str, forms: list[Schema]) -> Mismatch | None:
    if value in _ALWAYS_POSSIBLE:
        return None
    allowed: list[object] = []
    for form in forms:
        if "enum" in form or "const" in form:
            allowed += form.get("enum") or [form.get("const")]
        elif form.get("type") != "null":
            return None
    texts = [each.strip() if isinstance(each, str) else json.dumps(each) for each in allowed]
    if not texts or any(text == value or _is_same_number(text, value) for text in texts):
        return None
    hint = f"{_suggest(value, texts) or ''} Its values are {_listed(texts)}.".lstrip()
    return Mismatch(f"by its schema, {name} is never {value!r}", hint)


def _is_same_number(first: str, second: str) -> bool:
    try:
        return float(first) == float(second)
    except ValueError:
        return False


def _suggest(word: str, names: list[str]) -> str | None:
    closest = closest_match(word, names, 70)
    return f"Did you mean {closest!r}?" if closest else None


def _listed(names: list[str]) -> str:
    unique = list(dict.fromkeys(names))
    return ", ".join(unique[:_MAX_LISTED]) + ", ..." * (len(unique) > _MAX_LISTED)
