"""Label a new folder into labels.csv, and list the images that a person should see in review.csv.

The files have a row for each image: file, label, probability, entropy. No image is moved.
"""

import csv

from _common import arguments, eighty_twenty

from skcloud import AveragingEnsembleClassifier, KerasCNNClassifier
from skcloud.datasets import list_images, load_image_folder
from skcloud.uncertainty import rejection_threshold

options = arguments(__doc__, "labelled_folder", "new_folder", members=5, percent=95)
X, y, X_held, y_held = eighty_twenty(*load_image_folder(options.labelled_folder, return_X_y=True))
member = KerasCNNClassifier("resnet18", trainable_stages=0)
model = AveragingEnsembleClassifier(
    member, options.members, bootstrap=True, random_state=0, verbose=1
)
model.fit(X, y)

doubt = model.predict_uncertainty(X_held).total
threshold = rejection_threshold(y_held, model.predict(X_held), doubt, options.percent / 100)

paths = list_images(options.new_folder)
proba, entropy = model.predict_proba(paths), model.predict_uncertainty(paths).total
labels = model.classes_[proba.argmax(axis=1)]


def as_text(cell):
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell


for name, chosen in (("labels.csv", entropy <= threshold), ("review.csv", entropy > threshold)):
    with open(name, "w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file:
        table = csv.writer(file)
        table.writerow(["file", "label", "probability", "entropy"])
        for row in chosen.nonzero()[0]:
            table.writerow(
                [paths[row], as_text(labels[row]), f"{proba[row].max():.4f}", f"{entropy[row]:.4f}"]
            )
    print(f"{name}: {chosen.sum()} images")
