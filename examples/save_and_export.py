"""Store a fitted classifier, load it again, and export its network for use without skcloud."""

import joblib
import numpy as np
from _common import arguments
from PIL import Image

from skcloud import KerasCNNClassifier
from skcloud.datasets import load_image_folder, read_image

options = arguments(__doc__, "folder", epochs=20)
X, y = load_image_folder(options.folder, return_X_y=True)
joblib.dump(KerasCNNClassifier(epochs=options.epochs, verbose=1).fit(X, y), "classifier.joblib")

classifier = joblib.load("classifier.joblib")  # a pickle can run code: load only what you trust
network = classifier.model_
network.save("classifier.keras")  # network.export(...) writes other formats

# The network takes resized pixels on the scale of value_range_; here, an 8-bit image.
image = Image.fromarray(read_image(X[0])).convert("RGB" if classifier.n_bands_ == 3 else "L")
pixels = np.atleast_3d(image.resize(classifier.image_size_[::-1], Image.Resampling.BILINEAR))
print("classes ", classifier.classes_)
print("skcloud ", classifier.predict_proba(X[:1])[0].round(3))
print("exported", network.predict(np.float32(pixels[None]), verbose=0)[0].round(3))
