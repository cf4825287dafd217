"""The supervised reduction: order the columns, take wavelet-packet entropies, combine them.

A wavelet needs neighbouring columns to be alike, and those of a CNN's features are in no order.
So they are first sorted by how they respond to the classes. The result is plain data.
"""

from typing import Any

import numpy as np
import pywt
from scipy import linalg
from sklearn.covariance import ledoit_wolf

Reduction = dict[str, Any]

_WINDOW = 2  # coefficients in one entropy
_MOST_ENTROPIES = 1024
_MOST_CHAINED = 8192  # columns; the ordering is quadratic
_LIFT = 4.0  # deviations; above zero, a norm tells a high response from a low one
_ROWS_A_BLOCK = 128


def learn(
    X: np.ndarray, y: np.ndarray, wavelet: str, level: int, power: float, n_components: int
) -> Reduction:
    labels = np.unique(y, return_inverse=True)[1]
    if labels.max() == 0:
        raise ValueError("method='supervised' needs at least two classes; y has one class.")
    mean, deviation, profiles = _class_profiles(X, labels)
    order, signs = _chain(profiles)
    reduction: Reduction = {"wavelet": wavelet, "level": level, "power": power, "order": order}
    reduction |= {"mean": mean[order], "scale": signs / deviation[order], "kept": slice(None)}
    found = _entropies(X, reduction)
    mean, deviation, profiles = _class_profiles(found, labels)
    if n_components > len(mean):
        raise ValueError(
            f"n_components={n_components} is more than the {len(mean)} entropies that rows of "
            f"{X.shape[1]} feature(s) give."
        )
    kept = np.argsort(-(profiles**2).sum(axis=1), kind="stable")[
        : max(_MOST_ENTROPIES, n_components)
    ]
    axes = _discriminants((found[:, kept] - mean[kept]) / deviation[kept], labels, n_components)
    return reduction | {"kept": kept, "centre": mean[kept], "axes": axes / deviation[kept, None]}


def apply(X: np.ndarray, reduction: Reduction) -> np.ndarray:
    return (_entropies(X, reduction) - reduction["centre"]) @ reduction["axes"]


def _class_profiles(X: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's mean and deviation, and its standardised mean in each class."""
    mean, deviation = X.mean(axis=0, dtype=float), X.std(axis=0, dtype=float)
    deviation = np.where(deviation > 1e-9 * np.abs(mean), deviation, np.inf)
    by_class = [X[labels == label].mean(axis=0, dtype=float) for label in range(labels.max() + 1)]
    shares = np.bincount(labels) / len(labels)
    return mean, deviation, ((by_class - mean) / deviation).T * np.sqrt(shares)


def _chain(profiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the strongest column, go on to the likest one that is left, negated if need be."""
    strength = np.linalg.norm(profiles, axis=1)
    ranked = np.argsort(-strength, kind="stable")
    directions = (profiles / (strength[:, None] + 1e-12))[ranked[:_MOST_CHAINED]]
    is_left = np.ones(len(directions), bool)
    order, signs = ranked.copy(), np.ones(len(ranked))
    recent = directions[0]
    for place in range(len(directions)):
        likeness = directions @ recent
        best = np.where(is_left, np.abs(likeness), -1).argmax()
        is_left[best], order[place], signs[place] = (
            False,
            ranked[best],
            np.sign(likeness[best]) or 1,
        )
        recent = recent / 2 + signs[place] * directions[best]
    return order, signs


def _entropies(X: np.ndarray, reduction: Reduction) -> np.ndarray:
    """The norm entropy of each short window of each node of the packet tree."""
    blocks = []
    for start in range(0, len(X), _ROWS_A_BLOCK):
        rows = X[start : start + _ROWS_A_BLOCK][:, reduction["order"]]
        nodes = ((rows - reduction["mean"]) * reduction["scale"] + _LIFT)[:, None]
        levels = [] if reduction["level"] else [nodes]
        for _ in range(reduction["level"]):
            nodes = np.concatenate(pywt.dwt(nodes, reduction["wavelet"], "periodization"), axis=1)
            levels.append(nodes)
        windows = [
            np.add.reduceat(np.abs(n) ** reduction["power"], range(0, n.shape[2], _WINDOW), axis=2)
            for n in levels
        ]
        blocks.append(np.hstack([w.reshape(len(w), -1) for w in windows])[:, reduction["kept"]])
    return np.concatenate(blocks)


def _discriminants(X: np.ndarray, labels: np.ndarray, n_components: int) -> np.ndarray:
    """The directions of most total against within-class variance.

    The first are shrinkage LDA's; scikit-learn's stops at one fewer than there are classes.
    """
    means = np.stack([X[labels == label].mean(axis=0) for label in range(labels.max() + 1)])[labels]
    within = ledoit_wolf(X - means, assume_centered=True)[0] + 1e-3 * np.eye(X.shape[1])
    between = (means.T @ means + 1e-3 * X.T @ X) / len(X)
    last = X.shape[1] - 1
    return linalg.eigh(between, within, subset_by_index=(last + 1 - n_components, last))[1][:, ::-1]
