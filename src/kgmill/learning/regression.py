"""Bayesian logistic regression with random effects, by Laplace's approximation.

A row's log-odds are its offset, plus a weight for each number, plus an effect for each group that it belongs to.
Every coefficient has an independent normal prior with mean 0. See Bishop 2006, sections 4.5 and 6.4.6.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve
from scipy.special import expit

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

MOST_STEPS, TOLERANCE = 30, 1e-4
MOST_SEARCHES = 50
"""The most steps of conjugate gradients within one step of Newton's method."""


@dataclass(frozen=True)
class Design:
    """The inputs of n rows, scaled so that each coefficient has a standard normal prior."""

    offset: Floats
    numbers: NDArray[np.float32]
    """Shape (n, d)."""
    groups: Ints
    """Shape (n, g). No two columns share a code."""
    spreads: Floats
    """The prior standard deviation of the effects in each of the g columns."""
    n_codes: int

    def take(self, rows: Ints) -> Self:
        """Return the design of some rows."""
        return type(self)(self.offset[rows], self.numbers[rows], self.groups[rows], self.spreads, self.n_codes)

    def times(self, coefficients: Floats) -> Floats:
        """Return what the coefficients add to each row's log-odds. The numbers' weights come first."""
        weights, effects = np.split(coefficients, [self.numbers.shape[1]])
        return np.asarray(self.numbers @ weights.astype(np.float32) + effects[self.groups] @ self.spreads)

    def transposed_times(self, values: Floats) -> Floats:
        """Return, for each coefficient, the sum over the rows of its input times the row's value."""
        by_code = np.bincount(self.groups.ravel(), np.outer(values, self.spreads).ravel(), self.n_codes)
        return np.concatenate([values.astype(np.float32) @ self.numbers, by_code])

    def covariance(self, other: Self) -> Floats:
        """Return the prior covariance of these rows' log-odds with those of other rows."""
        covariance = (self.numbers @ other.numbers.T).astype(np.float64)
        for own, theirs, spread in zip(self.groups.T, other.groups.T, self.spreads, strict=True):
            covariance += spread**2 * (own[:, None] == theirs)
        return covariance


@dataclass(frozen=True)
class Posterior:
    """The likeliest coefficients, given the outcomes of some rows."""

    observed: Design
    precisions: Floats
    """How much each observed row tells about its own log-odds."""
    coefficients: Floats

    @classmethod
    def fit(cls, observed: Design, outcomes: Floats, weights: Floats) -> Self:
        """Fit outcomes from 0 to 1, each of which counts as `weights` observations, by Newton's method."""

        def loss(coefficients: Floats) -> float:
            logits = observed.offset + observed.times(coefficients)
            return float(weights @ (np.logaddexp(0, logits) - outcomes * logits) + coefficients @ coefficients / 2)

        coefficients = np.zeros(observed.numbers.shape[1] + observed.n_codes)
        least, precisions = loss(coefficients), weights
        for _ in range(MOST_STEPS):
            chances = expit(observed.offset + observed.times(coefficients))
            precisions = weights * chances * (1 - chances)
            descent = observed.transposed_times(weights * (outcomes - chances)) - coefficients
            step = _newton_step(observed, precisions, descent)
            if step @ descent < TOLERANCE:
                break
            while (lower := loss(coefficients + step)) > least and step @ descent >= TOLERANCE:
                step /= 2
            coefficients, least = coefficients + step, lower
        return cls(observed, precisions, coefficients)

    def logits(self, rows: Design) -> Floats:
        """Return the rows' likeliest log-odds."""
        return rows.offset + rows.times(self.coefficients)

    def chances(self, rows: Design) -> Floats:
        """Return the rows' chances, drawn towards a half where their groups have few outcomes (MacKay 1992)."""
        seen = self.observed
        told = np.bincount(seen.groups.ravel(), np.repeat(self.precisions, len(seen.spreads)), seen.n_codes)
        variance = (1 / (told[rows.groups] + rows.spreads**-2.0)).sum(axis=1)
        return np.asarray(expit(self.logits(rows) / np.sqrt(1 + np.pi * variance / 8)))

    def covariance(self, rows: Design, most_observed: int = 1000) -> Floats:
        """Return the covariance of the rows' log-odds, given the observed rows that tell most."""
        telling = np.argsort(-self.precisions, kind="stable")[:most_observed]
        seen, roots = self.observed.take(telling), np.sqrt(self.precisions[telling])
        across = roots[:, None] * seen.covariance(rows)
        among = np.eye(len(roots)) + np.outer(roots, roots) * seen.covariance(seen)
        return np.asarray(rows.covariance(rows) - across.T @ solve(among, across, assume_a="pos"))


def _newton_step(observed: Design, precisions: Floats, descent: Floats) -> Floats:
    """Solve for the step by conjugate gradients, which never forms the Hessian."""
    step, residual, direction = np.zeros_like(descent), descent, descent
    size = first = float(residual @ residual)
    for _ in range(MOST_SEARCHES):
        if size <= max(TOLERANCE * first, TOLERANCE**2):
            break
        curved = direction + observed.transposed_times(precisions * observed.times(direction))
        length = size / (direction @ curved)
        step, residual = step + length * direction, residual - length * curved
        size, before = float(residual @ residual), size
        direction = residual + size / before * direction
    return step
