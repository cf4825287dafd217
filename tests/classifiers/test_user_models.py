import pickle

import numpy as np
import pytest
from support import bayesian, cnn, stripes

X, y = stripes()
X_new, y_new = stripes(30, seed=1)
FAST = {"learning_rate": 0.02, "epochs": 40}

pytestmark = pytest.mark.backend


def network(shape, units, activation=None, first=()):
    from keras import Input, Sequential, layers

    body = [layers.Conv2D(8, 3, activation="relu"), layers.GlobalMaxPooling2D()]
    return Sequential([Input(shape), *first, *body, layers.Dense(units, activation)])


def logits(input_shape, n_classes):
    return network(input_shape, n_classes)


def rescaling(input_shape, n_classes):
    import keras

    return network(input_shape, n_classes, first=[keras.layers.Rescaling(1 / 255)])


def scikeras_style(meta, activation="softmax"):
    model = network(meta["X_shape_"][1:], meta["n_classes_"], activation)
    model.compile("adam", "categorical_crossentropy")
    return model


def fixed_size():
    return network((12, 12, 3), 3, "softmax")


@pytest.mark.parametrize("build", [logits, scikeras_style, fixed_size])
def test_a_build_function_trains_repeatably_and_pickles(build):
    model = cnn(architecture=build, **FAST).fit(X, y)
    assert model.score(X_new, y_new) > 0.9
    again = pickle.loads(pickle.dumps(cnn(architecture=build, **FAST).fit(X, y)))
    np.testing.assert_allclose(again.predict_proba(X_new), model.predict_proba(X_new), atol=1e-5)


def test_a_model_that_scales_its_pixels_is_not_scaled_twice():
    plain, own = (cnn(architecture=f, epochs=2).fit(X, y) for f in (logits, rescaling))
    np.testing.assert_allclose(own.predict_proba(X), plain.predict_proba(X), atol=1e-3)


def test_one_sigmoid_unit_on_flat_rows_with_its_own_optimizer():
    def build(meta):
        import keras

        model = keras.Sequential(
            [keras.Input((meta["n_features_in_"],)), keras.layers.Dense(1, "sigmoid")]
        )
        model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy")
        return model

    labels = np.arange(40) % 2
    rows = np.random.RandomState(0).uniform(0, 0.2, (40, 16)) + 0.7 * np.eye(16)[labels]
    model = cnn(architecture=build, flat_shape=(4, 4), learning_rate_schedule="constant").fit(
        rows, labels
    )
    assert model.score(rows, labels) == 1
    assert model.history_["learning_rate"][0] == pytest.approx(0.05)


def test_a_build_function_can_be_made_bayesian():
    model = bayesian(architecture=scikeras_style, **FAST).fit(X, y)
    assert model.score(X_new, y_new) > 0.9
    assert model.sample_proba(X_new).std(axis=1).min() > 0


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda depth: None, "depth"),
        (lambda: None, r"keras\.Model"),
        (lambda: network((16, 16, 3), 5), "3 classes"),
        (lambda: network((16, 16, 1), 3), "takes inputs"),
    ],
)
def test_a_function_that_does_not_fit_says_why(build, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        cnn(architecture=build).fit(X, y)
