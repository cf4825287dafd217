import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import bayesian, cnn, stripes

from skcloud import AveragingEnsembleClassifier, GeneticSearchCV, GLCMFeatures, plotting
from skcloud.datasets import list_images

X, names = stripes()
y = np.char.add(r"_$\bad{", np.char.add(names, "$"))  # fails to draw if it is read as mathematics
NOISY = np.roll(y, 5)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def model():
    pipeline = make_pipeline(FunctionTransformer(), bayesian())
    return GridSearchCV(pipeline, {"bayesiancnnclassifier__epochs": [25]}, cv=2).fit(X, y)


@pytest.fixture(scope="module")
def search():
    inner = GeneticSearchCV(RidgeClassifier(), {"alpha": range(1, 9)}, population_size=3, cv=2)
    return make_pipeline(GLCMFeatures(), inner).fit(X, y)


@pytest.mark.parametrize("name", plotting.__all__)
def test_every_figure_draws_into_given_axes_and_changes_no_style(name, model, search, folder):
    paths = list_images(folder)
    arguments = {
        "plot_samples": (paths, y),
        "plot_duplicates": ([*paths, paths[0]], [*y, y[-1]]),
        "plot_augmentation": (model, paths),
        "plot_history": ({y[0]: model},),
        "plot_filters": (model,),
        "plot_search_history": (search,),
        **dict.fromkeys(["plot_feature_maps", "plot_occlusion", "plot_draws"], (model, paths[0])),
    }.get(name, (model, paths, NOISY))
    style, ax = plt.rcParams.copy(), plt.subplots()[1]
    assert getattr(plotting, name)(*arguments, ax=ax) is ax
    ax.figure.canvas.draw()
    assert ax.has_data()
    assert (plt.rcParams, len(plt.get_fignums())) == (style, 1)


def test_samples_are_in_their_classs_row():
    flat = np.repeat(np.uint8([0, 255]), 5)[:, None, None] * np.ones((8, 8), np.uint8)
    ax = plotting.plot_samples(flat, ["dark"] * 5 + ["light"] * 5, n_per_class=2)
    assert [image.get_array().mean() for image in ax.images] == [0, 0, 1, 1]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["dark", "light"]


@pytest.mark.parametrize("n_bands", [1, 2, 4, 13])
def test_dim_16_bit_images_fill_the_display_range(n_bands):
    deep = np.random.RandomState(0).randint(900, 1200, (4, 16, 16, n_bands)).astype(np.uint16)
    shown = np.array(
        [image.get_array() for image in plotting.plot_samples(deep, [0, 0, 1, 1]).images]
    )
    assert (shown.shape[-1], shown.min(), shown.max()) == (3, 0, 1)


def test_ensemble_size_plots_the_accuracies():
    ensemble = AveragingEnsembleClassifier(cnn(epochs=3), 3, random_state=0).fit(X, y)
    together, alone = plotting.plot_ensemble_size(ensemble, X, y).lines
    assert alone.get_ydata().tolist() == [member.score(X, y) for member in ensemble.estimators_]
    assert together.get_ydata()[-1] == ensemble.score(X, y)


def test_boxes_span_the_16th_to_the_84th_percentile(model):
    entropy = model.best_estimator_[-1].predict_uncertainty(X[:20]).total
    box = plotting.plot_entropy_by_class(model, X[:20], model.predict(X[:20])).patches[0]
    np.testing.assert_allclose(
        box.get_path().get_extents().intervalx, np.percentile(entropy, [16, 84])
    )


def test_occlusion_finds_the_deciding_corner():
    images, labels = np.random.RandomState(0).uniform(0, 0.2, (40, 24, 24)), np.arange(40) % 2
    images[labels == 1, :5, -5:] += 0.7
    flatten = FunctionTransformer(lambda batch: batch.reshape(len(batch), -1))
    fitted = make_pipeline(flatten, RidgeClassifier()).fit(images, labels)
    heat = plotting.plot_occlusion(fitted, images[1]).images[1].get_array()
    assert np.unravel_index(heat.argmax(), heat.shape) == (1, 10)


@pytest.mark.backend
def test_filters_are_excited_by_what_is_drawn():
    from skcloud._keras.introspection import feature_maps, preferred_inputs

    record = cnn().fit(X, y)._whole_record()
    for number, pixels in enumerate(preferred_inputs(record, 1, 3, 20)["convolution 1"]):
        found, usual = (feature_maps(record, p[None], 1)["convolution 1"] for p in (pixels, X[0]))
        assert found[..., number].mean() > usual[..., number].mean()


def test_the_wrong_kind_of_estimator_is_named(search):
    with pytest.raises(TypeError, match="RidgeClassifier"):
        plotting.plot_history(search)
