"""The model's vectors, through the cache."""

from collections.abc import Sequence

import numpy as np

from agentctl.search.embedding import MAX_CHARACTERS, Embedder, Floats, unit
from agentctl.search.store import Progress, Store


class Vectors:
    def __init__(self, embedder: Embedder, store: Store, progress: Progress | None = None) -> None:
        self.embedder = embedder
        self._store = store
        self._progress = progress

    def of(self, texts: Sequence[str]) -> Floats:
        return self.of_groups([[text] for text in texts])

    def of_groups(self, groups: Sequence[Sequence[str]]) -> Floats:
        """A row for each text. A group is cached as one, since each look-up costs time."""

        def embed(joined: str) -> bytes:
            return b"".join(self.embedder.embed(text).tobytes() for text in joined.split("\0"))

        joined = ["\0".join(t[:MAX_CHARACTERS].replace("\0", " ") for t in each) for each in groups]
        values = self._store.values(f"text {self.embedder.identity}", joined, embed, self._progress)
        return np.frombuffer(b"".join(values), np.float32).reshape(-1, self.embedder.width)

    def of_tokens(self, texts: Sequence[str]) -> list[Floats]:
        """For each text, a unit vector for each of its tokens."""

        def embed(text: str) -> bytes:
            return unit(self.embedder.read(text)[1]).astype(np.float16).tobytes()

        return [
            np.frombuffer(value, np.float16).astype(np.float32).reshape(-1, self.embedder.width)
            for value in self._store.values(f"tokens {self.embedder.identity}", texts, embed)
        ]
