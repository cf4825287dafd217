"""Phung & Rhee 2019: an ensemble on SWIMCAT. The paper has 10 members and 1,000 epochs."""

import numpy as np
from _common import arguments, folds, save, save_confusion_matrix
from sklearn.base import clone
from sklearn.metrics import accuracy_score, cohen_kappa_score, f1_score

from skcloud import plotting, recipes
from skcloud.datasets import load_image_folder

options = arguments(__doc__, "folder", epochs=10, members=3, folds=5)
X, y = load_image_folder(options.folder, return_X_y=True)
ensemble = recipes.phung2019(options.epochs, options.members, random_state=0).set_params(verbose=1)
splits = folds(X, y, options.folds)


def report(name, true, predicted):
    f1, kappa = f1_score(true, predicted, average="macro"), cohen_kappa_score(true, predicted)
    print(f"{name:32} {accuracy_score(true, predicted):.1%}  F1 {f1:.3f}  kappa {kappa:.3f}")


# The two studies validate on a part of the first fold's training rows, never on its test rows.
train = splits[0][0]
member = clone(ensemble.estimator).set_params(validation_fraction=0.2, random_state=0)
for name, values in {"learning_rate": (1e-3, 1e-4), "batch_size": (8, 64)}.items():
    runs = {
        f"{name}={v}": clone(member).set_params(**{name: v}).fit(X[train], y[train]) for v in values
    }
    save(plotting.plot_history(runs), name)

predicted = np.empty_like(y)
for number, (train, test) in enumerate(splits, 1):
    predicted[test] = ensemble.fit(X[train], y[train]).predict(X[test])
    report(f"fold {number}", y[test], predicted[test])
    save(plotting.plot_ensemble_size(ensemble, X[test], y[test]), f"ensemble_size_{number}")
save_confusion_matrix(y, predicted, "confusion_matrix")
save(plotting.plot_filters(ensemble), "filters")
save(plotting.plot_feature_maps(ensemble, X[len(X) // 3]), "feature_maps")

report("\nthis run", y, predicted)
print("On SWIMCAT, as the 2019 paper lists them:")
published = {"Wang et al. 2018": 91.1, "Dev et al. 2015": 95.1, "Luo et al. 2018": 98.3}
for name, accuracy in {**published, "Phung & Rhee 2018": 98.6, "Phung & Rhee 2019": 99.5}.items():
    print(f"{name:31} {accuracy}%")
