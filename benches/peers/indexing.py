"""Indexing that each peer spells in its own way. The programs that use it are appended to this script."""

from typing import Any


def _indices(xp: Any, a: Any) -> Any:
    return a.long() if xp.__name__ == "torch" else a.astype(xp.int32)


def _add_at(xp: Any, sums: Any, indices: Any, values: Any) -> Any:
    if xp.__name__ == "torch":
        return sums.index_add_(0, indices, values)
    if xp.__name__ == "jax.numpy":
        return sums.at[indices].add(values)
    xp.add.at(sums, indices, values)
    return sums
