"""Accuracy of networks that are trained from scratch."""

import numpy as np
from common import SEEDS, colour_baseline, load, main, options, score, show, splits
from sklearn.utils.parallel import Parallel, delayed

from skcloud import AveragingEnsembleClassifier, KerasCNNClassifier, recipes

ENSEMBLE = AveragingEnsembleClassifier(KerasCNNClassifier(augmentation="dihedral"))


def ensemble():
    score("10 members, dihedral", ENSEMBLE, "swimcat")


def ensemble_by_group():
    score("10 members, dihedral", ENSEMBLE, "swimcat", "photograph")
    score("10 members, dihedral", ENSEMBLE, "swimcat", "day", seeds=1)


def colour_only():
    for by in (None, "photograph", "day"):
        score("colour only", colour_baseline(), "swimcat", by, seeds=1)


def defaults():
    for name in ("swimcat", "intel", "digits", "ucmerced", "batik"):
        score("defaults", KerasCNNClassifier(), name)


def defaults_by_group():
    for name, by in (("swimcat", "photograph"), ("swimcat", "day"), ("batik", "copies")):
        score("defaults", KerasCNNClassifier(), name, by)


def no_augmentation():
    for name in ("swimcat", "intel", "digits", "batik"):
        score("augmentation=None", KerasCNNClassifier(augmentation=None), name)


def one_fit():
    """For the time of a default fit."""
    for name in ("digits", "swimcat", "batik", "ucmerced", "intel"):
        score("defaults, first fold", KerasCNNClassifier(), name, seeds=1, folds=slice(1))


def peeking():
    """What choosing the epoch on the test fold, as the 2019 paper does, adds to a score."""
    X, y = load("batik")

    def curve(seed, train, test):
        model = KerasCNNClassifier(random_state=seed)
        return model.fit(X[train], y[train], X_val=X[test], y_val=y[test]).history_["val_accuracy"]

    folds = splits("batik", "copies")
    curves = Parallel(options.jobs)(delayed(curve)(seed, *fold) for seed in SEEDS for fold in folds)
    show("best epoch", np.mean([max(c) for c in curves]), "last", np.mean([c[-1] for c in curves]))


def papers():
    for recipe in (recipes.phung2018, recipes.phung2019):
        network = recipe(epochs=300, n_estimators=1)
        score(f"{recipe.__name__}, 300 epochs, first fold", network, "swimcat", folds=slice(1))


if __name__ == "__main__":
    main(
        ensemble,
        ensemble_by_group,
        colour_only,
        defaults,
        defaults_by_group,
        no_augmentation,
        one_fit,
        peeking,
        papers,
    )
