"""Finding agents by meaning: an embedding model, keywords, and the ranking that joins them."""

from agentctl.search.model_files import NoEmbeddingModel

__all__ = ["NoEmbeddingModel"]
