"""BM25 over word stems."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence

import numpy as np
from Stemmer import Stemmer  # type: ignore[import-not-found]

from agentctl.search.embedding import MAX_CHARACTERS, Floats
from agentctl.search.profile import Profile
from agentctl.search.store import Store

_K1, _B = 1.2, 0.75
_SUMMARY_WEIGHT = 3
_WORD = re.compile(r"[^\W_]+")


def terms(text: str) -> list[int]:
    """Each stem as its CRC, so that an agent's terms are an array that needs no vocabulary."""
    stems = Stemmer("english").stemWords(_WORD.findall(text.casefold()))
    return [zlib.crc32(stem.encode()) for stem in stems]


def _counted(text: str) -> bytes:
    return np.array(list(Counter(terms(text)).items()), dtype=np.uint32).tobytes()


class Keywords:
    def __init__(self, profiles: Sequence[Profile], store: Store) -> None:
        texts = [
            " ".join([each.summary, *each.abilities] * _SUMMARY_WEIGHT + [each.body])
            for each in profiles
        ]
        counted = store.values("terms 0", texts, _counted)
        self._terms, self._counts = np.frombuffer(b"".join(counted), np.uint32).reshape(-1, 2).T
        self._owners = np.repeat(np.arange(len(texts)), [len(each) // 8 for each in counted])
        lengths = np.bincount(self._owners, self._counts, len(texts))
        self._damping = _K1 * (1 - _B + _B * lengths / max(lengths.mean(), 1))

    def scores(self, query: str) -> Floats:
        total = np.zeros(len(self._damping), np.float32)
        for term in dict.fromkeys(terms(query[:MAX_CHARACTERS])):
            places = np.flatnonzero(self._terms == term)
            owners, counts = self._owners[places], self._counts[places]
            rarity = np.log1p((len(total) - len(owners) + 0.5) / (len(owners) + 0.5))
            total[owners] += rarity * counts * (_K1 + 1) / (counts + self._damping[owners])
        return total
