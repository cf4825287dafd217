import pickle

import numpy as np
import pytest
from support import bayesian, cnn, stripes

from skcloud import Augmentation, AveragingEnsembleClassifier

X, y = stripes(side=32)
X_new, y_new = stripes(30, seed=1, side=32)
RESNET = {"architecture": "resnet18", "image_size": 32, "epochs": "auto"}

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("make", "stages"), [(cnn, 0), (bayesian, 0), (bayesian, 1)])
def test_it_learns_exports_and_pickles(make, stages):
    flips = Augmentation(horizontal_flip=True)
    model = make(**RESNET, trainable_stages=stages, augmentation=flips).fit(X, y)
    proba = model.predict_proba(X_new)
    assert model.score(X_new, y_new) > 0.9
    np.testing.assert_allclose(model.model_(X_new), proba, atol=1e-4)
    stored = pickle.dumps(model)
    np.testing.assert_array_equal(pickle.loads(stored).predict_proba(X_new), proba)
    assert len(stored) < (35e6 if stages else 1e5)


def test_only_the_last_stage_moves_and_no_batch_statistics():
    def trunk(stages):
        model = cnn(**RESNET, trainable_stages=stages).set_params(epochs=1).fit(X, y).model_
        return {w.path: w.numpy() for w in model.weights if w.path.startswith(("stack", "conv1"))}

    frozen, tuned = trunk(0), trunk(1)
    moved = {path for path in frozen if not np.array_equal(frozen[path], tuned[path])}
    assert moved == {path for path in frozen if path.startswith("stack3") and "kernel" in path}
    assert len(moved) == 5


@pytest.mark.parametrize(
    ("augmentation", "n_views"), [(None, 1), ("dihedral", 8), (Augmentation(rotation=9), 4)]
)
def test_an_ensemble_of_heads_passes_each_view_once(passes, augmentation, n_views):
    member = cnn(**RESNET, trainable_stages=0, augmentation=augmentation)
    AveragingEnsembleClassifier(member, 3).fit(X, y)
    assert sum(passes) == 60 * n_views


def test_too_many_stages_or_bands():
    with pytest.raises(ValueError, match="the model has 4"):
        cnn(**RESNET, trainable_stages=5).fit(X, y)
    with pytest.raises(ValueError, match="not 6"):
        cnn(**RESNET).fit(np.concatenate([X, X], axis=3), y)
