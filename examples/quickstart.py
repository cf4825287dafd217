"""Cross-validate a small CNN. Usage: python examples/quickstart.py [FOLDER]

FOLDER has one subfolder of images for each class. Without it, built-in textures are used.
"""

import argparse

import numpy as np
from sklearn import metrics
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict

from skcloud import KerasCNNClassifier
from skcloud.datasets import find_duplicates, load_image_folder, load_textures

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?")
parser.add_argument("--epochs", type=int, help="by default it follows the size of the data")
options = parser.parse_args()

if options.folder:
    data = load_image_folder(options.folder, on_error="skip")
    groups, conflicts = find_duplicates(data.data, data.target)
    print(
        f"{(np.bincount(groups) > 1).sum()} pictures have copies, which are kept in one fold; "
        f"{len(conflicts)} of them lie in more than one class."
    )
else:
    data = load_textures()
    groups = data.groups  # neighbouring tiles stay in one fold
X, y = data.data, data.target

print(
    f"{len(y)} images in {len(data.target_names)} classes. Training on each of 5 folds:", flush=True
)
model = KerasCNNClassifier(epochs=options.epochs or "auto", random_state=0, verbose=1)
folds = StratifiedGroupKFold(5, shuffle=True, random_state=0)
predicted = cross_val_predict(model, X, y, groups=groups, cv=folds)

print(f"accuracy {metrics.accuracy_score(y, predicted):.3f}")
print(f"macro F1 {metrics.f1_score(y, predicted, average='macro'):.3f}")
print(f"kappa    {metrics.cohen_kappa_score(y, predicted):.3f}")

names = [name.replace("$", r"\$") for name in data.target_names]  # or Matplotlib reads mathematics
figure = metrics.ConfusionMatrixDisplay.from_predictions(
    y, predicted, display_labels=names, xticks_rotation="vertical", cmap="Blues", colorbar=False
).figure_
figure.set_size_inches(2 * [3 + 0.3 * len(names)])
figure.savefig("confusion_matrix.png", dpi=120, bbox_inches="tight")
print("Saved confusion_matrix.png")
