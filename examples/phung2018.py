"""Phung & Rhee 2018: one CNN on SWIMCAT, by fold. The paper trains for 1,000 epochs."""

from _common import arguments, folds, save, save_confusion_matrix
from sklearn.model_selection import cross_val_predict

from skcloud import plotting, recipes
from skcloud.datasets import load_image_folder

options = arguments(__doc__, "folder", epochs=30, folds=5)
X, y = load_image_folder(options.folder, return_X_y=True)
network = recipes.phung2018(options.epochs, random_state=0).set_params(verbose=1)
save(plotting.plot_samples(X, y), "samples")
save(plotting.plot_augmentation(network.augmentation, X), "augmentation")

splits = folds(X, y, options.folds)
predicted = cross_val_predict(network, X, y, cv=splits)
for number, (_, test) in enumerate(splits, 1):
    print(f"fold {number}: {(predicted[test] == y[test]).mean():.2%}")
print(f"all:    {(predicted == y).mean():.2%} (the paper, on SWIMCAT: 98.59%)")
save_confusion_matrix(y, predicted, "confusion_matrix")
