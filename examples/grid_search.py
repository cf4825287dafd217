"""Search over a pipeline of pretrained and texture features. Each image meets the network once."""

from _common import arguments, eighty_twenty, folds
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import StandardScaler

from skcloud import GLCMFeatures, PretrainedCNNFeatures
from skcloud.datasets import load_image_folder

options = arguments(__doc__, "folder")
X, y, X_test, y_test = eighty_twenty(*load_image_folder(options.folder, return_X_y=True))

features = FeatureUnion(
    [("cnn", PretrainedCNNFeatures("resnet18", verbose=1)), ("glcm", GLCMFeatures())]
)
steps = [
    ("features", features),
    ("scaler", StandardScaler()),
    ("model", LogisticRegression(max_iter=500)),
]
grid = {"features__glcm": [GLCMFeatures(), "drop"], "model__C": [0.01, 0.1, 1]}
search = GridSearchCV(Pipeline(steps), grid, cv=folds(X, y, 3)).fit(X, y)

print(search.best_params_)
print(f"held-out accuracy {search.score(X_test, y_test):.1%}")
