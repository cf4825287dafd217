"""Guna & Putri 2020: GLCM features of cloth and a small network, under Adam and SGD."""

import warnings

import matplotlib.pyplot as plt
from _common import arguments, folds, save
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skcloud import recipes
from skcloud.datasets import load_image_folder

warnings.simplefilter("ignore", ConvergenceWarning)  # the recipe stops by count, on purpose
options = arguments(__doc__, "folder", epochs=500)
X, y = load_image_folder(options.folder, return_X_y=True)
splits = folds(X, y)

glcm, network = recipes.guna2020("adam", options.epochs, random_state=0)
models = {
    f"{optimizer}, {epochs} epochs": recipes.guna2020(optimizer, epochs, random_state=0)
    for optimizer in ("adam", "sgd")
    for epochs in (options.epochs, 2 * options.epochs)
}
models["KNN"] = make_pipeline(glcm, KNeighborsClassifier())
models["adam, scaled features"] = make_pipeline(glcm, StandardScaler(), network)

_, ax = plt.subplots()
print(f"{'':24} here  the paper, on its own cloth")
for (name, model), claim in zip(
    models.items(), ("33%", "28%", "23%", "21%", "45%", ""), strict=True
):
    found = cross_validate(model, X, y, cv=splits, return_estimator=True)
    print(f"{name:24} {found['test_score'].mean():4.0%}  {claim}")
    if curve := getattr(found["estimator"][0][-1], "loss_curve_", None):
        ax.semilogy(curve, label=name)
ax.set(xlabel="Epoch", ylabel="Training loss")
ax.legend()
save(ax, "loss")
