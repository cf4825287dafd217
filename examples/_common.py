"""The command line, split and saving that the examples share."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import StratifiedGroupKFold

from skcloud.datasets import find_duplicates


def arguments(description, *paths, **numbers):
    """Positional paths, and whole-number options with their defaults."""
    parser = argparse.ArgumentParser(description=description)
    for name in paths:
        parser.add_argument(name, type=Path)
    for name, default in numbers.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    return parser.parse_args()


def folds(X, y, n_folds=5):
    """Stratified folds that keep the copies of a picture together."""
    splitter = StratifiedGroupKFold(n_folds, shuffle=True, random_state=0)
    return list(splitter.split(X, y, find_duplicates(X).groups))


def eighty_twenty(X, y):
    train, test = folds(X, y)[0]
    return X[train], y[train], X[test], y[test]


def save(ax, name):
    ax.figure.savefig(f"{name}.png", dpi=120, bbox_inches="tight")
    plt.close(ax.figure)
    print(f"Saved {name}.png")


def save_confusion_matrix(y, predicted, name):
    names = [str(label).replace("$", r"\$") for label in sorted({*y, *predicted})]
    ax = plt.subplots(figsize=2 * [3 + 0.3 * len(names)])[1]
    style = {"xticks_rotation": "vertical", "cmap": "Blues", "colorbar": False}
    ConfusionMatrixDisplay.from_predictions(y, predicted, display_labels=names, ax=ax, **style)
    save(ax, name)
