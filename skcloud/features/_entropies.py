"""MATLAB's ``wentropy`` measures of each row of a table, in one compiled pass."""

import math

import numba
import numpy as np

# The last two are derived from the first six.
MEASURES = (
    "shannon",
    "log_energy",
    "energy",
    "threshold",
    "norm",
    "sure",
    "normalized_shannon",
    "relative_energy",
)


@numba.njit(nogil=True, cache=True)
def entropies(
    table: np.ndarray, zero: np.ndarray, threshold: float, power: float, sure: float
) -> np.ndarray:
    """Shape (rows, 6), in the order of `MEASURES`. A row's values up to its ``zero`` count as 0.

    For values s: -Σ s² ln s²; Σ ln s²; Σ s²; #{|s| > threshold}; Σ |s|^power; and
    n - 2 #{|s| ≤ sure} + Σ min(s², sure²). A ``power`` of 0 skips the norm.
    """
    out = np.empty((len(table), 6))
    sizes, logs = np.empty(table.shape[1]), np.empty(table.shape[1])
    for row in range(len(table)):
        n = 0
        for value in table[row]:  # without a branch: half of a ReLU's outputs are 0
            sizes[n] = abs(value)
            n += abs(value) > zero[row]
        shannon = log_energy = energy = norm = capped = 0.0
        above_threshold = above_sure = 0
        for k in range(n):
            logs[k] = math.log(sizes[k])
        for k in range(n):
            square = sizes[k] * sizes[k]
            shannon -= 2 * square * logs[k]
            log_energy += 2 * logs[k]
            energy += square
            capped += min(square, sure * sure)
            above_threshold += sizes[k] > threshold
            above_sure += sizes[k] > sure
        for k in range(n if power else 0):
            norm += math.exp(power * logs[k])
        risk = 2 * above_sure - table.shape[1] + capped
        out[row] = shannon, log_energy, energy, float(above_threshold), norm, risk
    return out


def with_derived(bands: np.ndarray) -> np.ndarray:
    """From (rows, bands, 6) to (rows, bands, 8). An empty band gives zeros."""
    shannon, energy = bands[..., 0], bands[..., 2]
    safe = np.where(energy > 0, energy, 1)
    total = energy.sum(axis=1, keepdims=True)
    normalized = np.maximum(shannon / safe + np.log(safe), 0)
    return np.dstack([bands, normalized, energy / np.where(total > 0, total, 1)])
