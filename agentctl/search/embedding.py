"""Text to unit vectors, with a sentence model on onnxruntime."""

import os
import threading
from functools import cache

import numpy as np
from numpy.typing import NDArray

from agentctl.search.model_files import REPOSITORY, ModelFiles, NoEmbeddingModel

Floats = NDArray[np.float32]

MAX_TOKENS = 256
# More than those tokens can span; it spares the tokenizer a text of megabytes.
MAX_CHARACTERS = 4000

_loading = threading.Lock()


def unit(vectors: Floats) -> Floats:
    lengths: Floats = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.maximum(lengths, np.float32(1e-9))


class Embedder:
    """Any thread may use one."""

    def __init__(self, files: ModelFiles, identity: str) -> None:
        # Else importing onnxruntime stores a device id and reports usage to its makers.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime  # type: ignore[import-untyped]
        from tokenizers import Tokenizer, Truncation

        self.identity = identity
        options = onnxruntime.SessionOptions()
        # On one short text at a time, more threads mostly spin.
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        tokenizer = Tokenizer.from_file(files.tokenizer)
        tokenizer.padding, tokenizer.truncation = None, Truncation(MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        self._session = onnxruntime.InferenceSession(
            files.weights, options, providers=["CPUExecutionProvider"]
        )

    def embed(self, text: str) -> Floats:
        """One text at a time: int8 scales span a batch, so neighbours would change the vector."""
        text = text[:MAX_CHARACTERS].encode(errors="replace").decode()
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        return unit(self._session.run(None, inputs)[0][0].mean(axis=0))


def load_embedder(files: ModelFiles) -> Embedder:
    """The process's one copy of this model."""
    try:
        stamps = [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, files)]
        with _loading:
            return _load(files, f"{stamps} {MAX_TOKENS}")
    except Exception as error:  # onnxruntime's errors have no common class of their own.
        reason = str(error).partition("\n")[0]
        raise NoEmbeddingModel(
            f"The one in {files.tokenizer.parent} cannot be loaded ({reason}).",
            f"Remove that folder, or replace its files with those of {REPOSITORY}.",
        ) from error


_load = cache(Embedder)
