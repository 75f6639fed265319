"""Static text vectors, for a graph with more texts than an encoder can read in good time.

The encoder reads a sample. Each token then gets the vector with which the mean over a text's tokens comes closest to
the encoder's vector of that text, by ridge regression. All the texts are then only split into tokens.
"""

import zlib
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator, cg

from kgmill.graph.adjacency import Floats
from kgmill.models.scoring import batches
from kgmill.models.text.pretrained import Encoder, tokenize
from kgmill.runtime.progress import track
from kgmill.runtime.workers import Workers

WIDTH = 128
TEXTS_READ, TEXTS_PER_READ = (2000, 50_000), 10
"""The encoder reads one in so many texts, within these bounds."""
RIDGE_PENALTY = 0.05
SOLVER_STEPS = 25
TEXTS_PER_SHARD = 2**15


def static_vectors(
    texts: list[str], read: Callable[[list[str]], NDArray[np.float16]], encoder: Encoder, most: int, workers: Workers
) -> Floats:
    """Return a vector of length 1 for each text, from its first `most` tokens. `read` gives the encoder's vectors."""

    def tokens(own: list[str]) -> Iterator[sp.csr_array]:
        shards = [own[rows] for rows in batches(len(own), TEXTS_PER_SHARD)]
        work = partial(token_matrix, encoder.with_absolute_path(), most)
        return iter(track(workers.map(work, shards), "encode, shards of tokens", len(shards)))

    # The sample follows the texts' content, so the memo has most of it after a change.
    sample = sorted(set(texts), key=lambda text: (zlib.crc32(text.encode()), text))
    sample = sample[: int(np.clip(len(sample) // TEXTS_PER_READ, *TEXTS_READ))]
    table = _ridge(sp.vstack(list(tokens(sample)), format="csr"), _narrowed(read(sample).astype(np.float32)))
    vectors = np.concatenate([shard @ table for shard in tokens(texts)])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    _tokenizer.cache_clear()
    return np.asarray(vectors, np.float32)


def token_matrix(encoder: Encoder, most: int, texts: list[str]) -> sp.csr_array:
    """Return a row for each text, with one over the root of its length for each token.

    The start and end tokens are among those, so they learn what all texts have in common, and no row is empty.
    """
    tokenizer = _tokenizer(encoder)
    sequences = tokenize(tokenizer, texts, most, special=True)
    lengths = np.array([len(sequence) for sequence in sequences])
    columns = np.fromiter(chain.from_iterable(sequences), np.int32)
    weights = np.repeat(lengths**-0.5, lengths).astype(np.float32)
    return sp.csr_array((weights, columns, np.cumsum([0, *lengths])), (len(texts), len(tokenizer)))


@lru_cache(maxsize=1)
def _tokenizer(encoder: Encoder) -> Any:
    return encoder.load()[0]


def _narrowed(vectors: Floats) -> Floats:
    """Return the vectors along their WIDTH main axes, which keeps most of each cosine."""
    axes = np.linalg.eigh(vectors.T @ vectors).eigenvectors[:, ::-1][:, :WIDTH]
    narrowed: Floats = vectors @ axes
    return narrowed


def _ridge(tokens: sp.csr_array, targets: Floats) -> Floats:
    """Return a vector for each token, by conjugate gradients. A token that the sample lacks gets zeros."""
    shape, by_token = (tokens.shape[1], targets.shape[1]), tokens.T.tocsr()
    diagonal = by_token.power(2).sum(axis=1)[:, None] + RIDGE_PENALTY

    def operator(apply: Callable[[Floats], Floats]) -> LinearOperator:
        return LinearOperator((shape[0] * shape[1],) * 2, lambda flat: apply(flat.reshape(shape)), dtype=np.float32)

    normal = operator(lambda table: by_token @ (tokens @ table) + RIDGE_PENALTY * table)
    solved, _ = cg(normal, (by_token @ targets).ravel(), M=operator(lambda own: own / diagonal), maxiter=SOLVER_STEPS)
    return np.asarray(solved, np.float32).reshape(shape)
