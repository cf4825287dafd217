"""Draws the README's figure, from the built-in textures."""

from pathlib import Path

import matplotlib.pyplot as plt

from skcloud import KerasCNNClassifier, plotting
from skcloud.datasets import load_textures

X, y = load_textures(return_X_y=True, tile_size=64)
model = KerasCNNClassifier(epochs=10, random_state=0).fit(X, y)
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
plotting.plot_samples(X, y, n_per_class=5, ax=left)
plotting.plot_feature_maps(model, X[0], n_maps=5, n_layers=3, ax=right)
figure.savefig(Path(__file__).with_name("textures.png"), dpi=90)
