"""Small helpers for messages."""

from collections.abc import Iterable, Mapping


def nearest(word: str, candidates: Iterable[str], limit: int = 3, cutoff: int = 70) -> list[str]:
    """The candidates that `word` may be a slip for, best first."""
    from rapidfuzz import fuzz, process

    matches = process.extract(
        word,
        sorted(set(candidates)),
        scorer=fuzz.ratio,
        processor=str.casefold,
        limit=limit,
        score_cutoff=cutoff,
    )
    return [match for match, _, _ in matches]


def did_you_mean(word: str, candidates: Iterable[str]) -> str | None:
    matches = nearest(word, candidates)
    return f"Did you mean {' or '.join(map(repr, matches))}?" if matches else None


def well_formed(text: str) -> str:
    """JSON can hold half of a surrogate pair, which no encoder takes."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def tool_summary(tool: str, arguments: Mapping[str, object]) -> str:
    """The tool and its first argument that is text: a path, a pattern, a command."""
    texts = (value for value in arguments.values() if isinstance(value, str))
    return f"{tool} {arguments.get('file_path') or next(texts, '')}".rstrip()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
