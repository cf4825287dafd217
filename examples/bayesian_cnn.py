"""The article "Bayesian Image Classification": a Bayesian CNN, and what its doubt is good for.

--article 1 trains the article's own network, which wants a GPU.
"""

import numpy as np
from _common import arguments, eighty_twenty, save, save_confusion_matrix
from sklearn.calibration import CalibrationDisplay

from skcloud import BayesianCNNClassifier, plotting, recipes
from skcloud.datasets import load_image_folder
from skcloud.uncertainty import expected_calibration_error

options = arguments(__doc__, "folder", epochs=20, article=0)
X, y, X_test, y_test = eighty_twenty(*load_image_folder(options.folder, return_X_y=True))
model = (
    recipes.bayesian_vgg() if options.article else BayesianCNNClassifier(validation_fraction=0.1)
)
model.set_params(epochs=options.epochs, random_state=0, verbose=1).fit(X, y)

proba = model.predict_proba(X_test)
predicted = model.classes_[proba.argmax(axis=1)]
print(f"accuracy {(predicted == y_test).mean():.1%} (the article, on Intel's scenes: 84.9%)")
print(f"calibration error {expected_calibration_error(y_test, proba, labels=model.classes_):.3f}")

save(plotting.plot_history(model, metric="accuracy"), "history")
save_confusion_matrix(y_test, predicted, "confusion_matrix")
for name in ("entropy", "entropy_by_class", "risk_coverage", "most_uncertain"):
    save(getattr(plotting, f"plot_{name}")(model, X_test, y_test), name)
doubtful = X_test[np.argmax(model.predict_uncertainty(X_test).epistemic)]
save(plotting.plot_draws(model, doubtful), "draws")
save(plotting.plot_occlusion(model, doubtful), "occlusion")

curve = CalibrationDisplay.from_predictions(
    predicted == y_test, proba.max(axis=1), name="top class"
)
curve.ax_.set(xlabel="Confidence", ylabel="Accuracy")
save(curve.ax_, "calibration")
