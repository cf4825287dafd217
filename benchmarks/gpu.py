"""Speed on a GPU. Usage: python benchmarks/gpu.py FOLDER [--intel FOLDER]

FOLDER has a subfolder for each class; the targets are for SWIMCAT. With Intel's folder of
train/ and test/, it also trains `recipes.bayesian_vgg()` in full.
"""

import argparse
from pathlib import Path

from common import FOLDS, seconds, show
from sklearn.model_selection import cross_val_score
from training_speed import peer, recipe_throughput

from skcloud import AveragingEnsembleClassifier, KerasCNNClassifier, recipes
from skcloud.datasets import load_image_folder
from skcloud.uncertainty import expected_calibration_error


def ensemble(X, y, n_jobs):
    model = AveragingEnsembleClassifier(KerasCNNClassifier(device="gpu"), random_state=0)
    for run in ("first run, with compiling", "second run"):
        scores = []
        spent = seconds(
            lambda s=scores: s.extend(cross_val_score(model, X, y, cv=FOLDS, n_jobs=n_jobs))
        )
        show(f"10 members, 5 folds, {run}", spent, f"accuracy {sum(scores) / 5:.4f}")


def bayesian_vgg(folder):
    model = recipes.bayesian_vgg(random_state=0).set_params(device="gpu")
    spent = seconds(lambda: model.fit(*load_image_folder(folder / "train", return_X_y=True)))
    X, y = load_image_folder(folder / "test", return_X_y=True)
    proba = model.predict_proba(X)
    show(
        f"bayesian_vgg, {len(model.history_['loss'])} epochs",
        spent,
        f"validation accuracy {model.history_['val_accuracy'][-1]:.4f}",
        f"test accuracy {(model.classes_[proba.argmax(axis=1)] == y).mean():.4f}",
        f"calibration error {expected_calibration_error(y, proba):.3f}",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--intel", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="folds at once")
    arguments = parser.parse_args()
    keras = peer().keras
    show("Keras", keras.__version__, keras.backend.backend())
    if arguments.folder:
        X, y = load_image_folder(arguments.folder, return_X_y=True)
        ensemble(X, y, arguments.jobs)
        train, _ = next(FOLDS.split(X, y))
        recipe_throughput(X[train], y[train], epochs=40)
    if arguments.intel:
        bayesian_vgg(arguments.intel)
