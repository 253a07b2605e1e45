"""Hides secrets in all that is stored or shown, behind placeholders that a resume fills in.

A model, a tool or a file may write `<secret:NAME>` too, and that must stay text. So hiding also
gives the *positions* of the placeholders that it made, counted among all `<secret:` in the text,
and only those are ever revealed. An event keeps its positions in `secrets_at`.
"""

import hashlib
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, TypeVar, cast

import msgspec

from agentctl.core.events import BaseEvent, StepFinished
from agentctl.core.text import replace_surrogates
from agentctl.flow.results import as_text, parse_json
from agentctl.models.refs import SECRET_VARIABLES
from agentctl.system.secrets import MIN_SECRET_LENGTH, Redactor, quoted_forms

T = TypeVar("T")
E = TypeVar("E", bound=BaseEvent)

_TEXT_FIELDS = frozenset(
    (
        *("prompt", "label", "text", "question", "error", "output", "reason"),
        *("result", "arguments", "reply", "evidence", "memo", "rule", "attachments"),
        *("messages", "tool_uses", "summary"),
    )
)
# A line such as `},` gives nothing away, and stands in every other text too.
_SHORTEST_PART = 4
_OPENING = "<secret:"
_PLACEHOLDER = re.compile(r"<secret:(?:([^<>]+)>)?")
_TOKEN = re.compile(r"<secret:([^<>#]+)#[0-9a-f]{16}>")

Positions = tuple[int, ...]


def placeholder(name: str) -> str:
    return f"{_OPENING}{name}>"


class Secrets:
    """A run's secret parameters and provider keys. What it hides, it can reveal on a resume."""

    def __init__(
        self,
        parameters: Mapping[str, str],
        env: Mapping[str, str],
        revealable: Collection[str] | None = None,
    ) -> None:
        """With `revealable`, only the secrets of those names are ever revealed."""
        keys = SECRET_VARIABLES
        values = {name: env[name] for name in sorted(keys) if name in env}
        values = {name: key for name, key in values.items() if len(key) >= MIN_SECRET_LENGTH}
        values = {name: value for name, value in (values | dict(parameters)).items() if value}
        # Each form has a placeholder of its own, so that revealing gives back the very same text.
        forms = (form for name, value in values.items() for form in _forms(name, value))
        self._values = dict((*values.items(), *forms))
        self._keys = keys - parameters.keys()
        self._revealable = revealable
        markers = {text: placeholder(name) for name, text in reversed(self._values.items())}
        self.max_length = max(map(len, markers), default=0)
        self._by_initial: dict[str, list[str]] = {}
        for text in filter(None, markers):
            self._by_initial.setdefault(text[0], []).append(text)
        # Text may be hidden twice, and a placeholder may spell a part of a secret.
        self._redactor = Redactor(markers | {marker: marker for marker in markers.values()})
        # Nearly all events hold none of these, which their JSON shows without a walk of each field.
        texts = map(replace_surrogates, (_OPENING, *markers))
        self._as_json = [msgspec.json.encode(text)[1:-1] for text in texts]

    def hide(self, text: str) -> str:
        """The text for showing or hashing. It cannot be revealed again."""
        return "".join(piece for piece, _ in self._split(text))

    def split_unfinished(self, text: str) -> tuple[str, str]:
        """Streamed text as the part that can be hidden now, and an end that may begin a secret."""
        for cut in range(max(len(text) - self.max_length, 0), len(text)):
            values = self._by_initial.get(text[cut])
            if values and any(value.startswith(text[cut:]) for value in values):
                start, end = text[:cut], text[cut:]
                splits_a_secret = self.hide(start) + self.hide(end) != self.hide(text)
                return ("", text) if splits_a_secret else (start, end)
        return text, ""

    def hide_in(self, struct: T) -> T:
        """An event, or a part of one, with its texts hidden. An event can be revealed again."""
        if not any(map(msgspec.json.encode(struct).__contains__, self._as_json)):
            return struct
        earlier = struct.secrets_at if isinstance(struct, BaseEvent) else None
        return self._rewrite(struct, earlier or (), self._hide_piece)[0]

    def hide_reversibly(self, text: str) -> tuple[str, Positions]:
        return self._rewrite(text, (), self._hide_piece)

    def reveal(
        self, text: str, positions: Positions | None, quote: Callable[[str], str] = str
    ) -> tuple[str, list[str]]:
        """Undo `hide_reversibly`. Also gives the names of the secrets that have no value here."""
        revealed, missing = self._rewrite(text, positions, partial(self._reveal_piece, quote))
        names = [match[1] for match in _PLACEHOLDER.finditer(revealed)]
        return revealed, [_secret_name(names[position]) for position in missing]

    def reveal_in(self, event: E) -> E:
        """Undo `hide_in`."""
        if not _has_placeholder(event):
            return event
        positions = event.secrets_at
        if positions is None and not (isinstance(event, StepFinished) and event.model is None):
            # An older release kept no positions. Its runs need their parameters back, but a
            # provider's key is revealed only in the output of the flow's own commands.
            forms = (form for text in _texts(event) for form in _PLACEHOLDER.findall(text))
            names = enumerate(map(_secret_name, forms))
            positions = tuple(n for n, name in names if name not in self._keys)
        return self._rewrite(event, positions, partial(self._reveal_piece, str))[0]

    def reveal_typed(self, text: str, original: str = "") -> str:
        """Fill in the placeholders that a person typed, or kept while editing `original`."""
        names = enumerate(match[0] for match in _PLACEHOLDER.finditer(text))
        return self.reveal(text, tuple(n for n, typed in names if typed not in original))[0]

    def _split(self, text: str) -> Iterator[tuple[str, bool]]:
        return self._redactor.split(text)

    def _value(self, name: str) -> str | None:
        is_allowed = self._revealable is None or _secret_name(name) in self._revealable
        return self._values.get(name) if is_allowed else None

    def _hide_piece(self, piece: str, is_placeholder: bool) -> Iterable[tuple[str, bool]]:
        return [(piece, True)] if is_placeholder else self._split(piece)

    def _reveal_piece(
        self, quote: Callable[[str], str], piece: str, is_placeholder: bool
    ) -> Iterable[tuple[str, bool]]:
        value = self._value(piece[len(_OPENING) : -1]) if is_placeholder else None
        return [(piece, is_placeholder) if value is None else (quote(value), False)]

    def _rewrite(
        self,
        value: T,
        positions: Positions | None,
        change: Callable[[str, bool], Iterable[tuple[str, bool]]],
    ) -> tuple[T, Positions]:
        """Cut texts at their placeholders, `change` each piece, and give the new positions.

        None for `positions` takes everything that looks like a placeholder for one.
        """
        before = None if positions is None else set(positions)
        after: list[int] = []
        read, written = itertools.count(), 0

        def cut(text: str) -> Iterator[tuple[str, bool]]:
            end = 0
            for match in _PLACEHOLDER.finditer(text):
                position = next(read)
                if match[1] and (before is None or position in before):
                    yield text[end : match.start()], False
                    yield match[0], True
                    end = match.end()
            yield text[end:], False

        def rewrite(text: str) -> str:
            nonlocal written
            result, offsets = "", set()
            for piece, is_placeholder in (new for old in cut(text) for new in change(*old)):
                if is_placeholder:
                    offsets.add(len(result))
                result += piece
            for match in _PLACEHOLDER.finditer(result):
                if match.start() in offsets:
                    after.append(written)
                written += 1
            return result

        changed = rewrite_texts(value, rewrite)
        if isinstance(changed, BaseEvent):
            at = tuple(after) if written else None
            changed = cast(T, msgspec.structs.replace(changed, secrets_at=at))
        return changed, tuple(after)


class SecretTokens(Secrets):
    """The secrets of a Temporal workflow, which must never hold their values.

    Its interpreter works with tokens in their place. A token is a placeholder signed with `key`,
    and never leaves the workflow, so no outside text can spell one.
    """

    def __init__(self, key: bytes) -> None:
        super().__init__({}, {})
        self._key = key

    def token(self, name: str) -> str:
        signature = hashlib.blake2b(name.encode(), key=self._key, digest_size=8).hexdigest()
        return placeholder(f"{name}#{signature}")

    def _value(self, name: str) -> str:
        return self.token(name)

    def _split(self, text: str) -> Iterator[tuple[str, bool]]:
        end = 0
        for match in _TOKEN.finditer(text):
            if match[0] == self.token(match[1]):
                yield text[end : match.start()], False
                yield placeholder(match[1]), True
                end = match.end()
        yield text[end:], False


def _secret_name(form: str) -> str:
    """`TOKEN` for `TOKEN:part2:json`."""
    return form.partition(":")[0]


def _has_placeholder(struct: object) -> bool:
    return _OPENING.encode() in msgspec.json.encode(struct)


def _texts(struct: object) -> list[str]:
    texts: list[str] = []

    def collect(text: str) -> str:
        texts.append(text)
        return text

    rewrite_texts(struct, collect)
    return texts


def rewrite_texts(value: T, change: Callable[[str], str]) -> T:
    """An event, or a part of one, with `change` applied to each field that holds free text."""
    result: Any = value
    match value:
        case str():
            result = change(value)
        case dict():
            result = {
                rewrite_texts(key, change): rewrite_texts(item, change)
                for key, item in value.items()
            }
        case list():
            result = [rewrite_texts(item, change) for item in value]
        case msgspec.Struct():
            texts = {
                name: rewrite_texts(item, change)
                for name, item in msgspec.structs.asdict(value).items()
                if item and (name in _TEXT_FIELDS or isinstance(item, msgspec.Struct))
            }
            result = msgspec.structs.replace(value, **texts) if texts else value
    return cast(T, result)


def _forms(name: str, value: str) -> Iterator[tuple[str, str]]:
    """What steps and messages can make of a value, each under a name; the plainest first."""
    parts = {name: value, f"{name}:trimmed": value.strip() or value, **dict(_parts(name, value))}
    yield from parts.items()
    for part, text in parts.items():
        yield from quoted_forms(part, text)


def _parts(name: str, value: str) -> Iterator[tuple[str, str]]:
    """Its lines and, if it is JSON, the lines of its fields."""
    texts = [value, *_fields(parse_json(value))]
    lines = (line.strip() for text in texts for line in text.splitlines())
    for number, line in enumerate(lines, 1):
        if len(line) >= _SHORTEST_PART:
            yield f"{name}:part{number}", line


def _fields(data: Any) -> Iterator[str]:
    if isinstance(data, list | dict):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _fields(item)
    elif isinstance(data, str | int | msgspec.Raw) and not isinstance(data, bool):
        yield as_text(data)
