import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skcloud import AveragingEnsembleClassifier, uncertainty

LN2 = np.log(2)


def test_worked_values():
    found = uncertainty.decompose([[[1, 0], [0, 1]], [[0.5, 0.5], [0.5, 0.5]]])
    np.testing.assert_allclose(found, [[LN2, LN2], [0, LN2], [LN2, 0]])


@given(st.integers(1, 6), st.integers(2, 6), st.integers(0, 99))
def test_epistemic_is_the_mean_divergence_from_the_mean(n_draws, n_classes, seed):
    draws = np.random.RandomState(seed).dirichlet(np.full(n_classes, 0.3), (4, n_draws))
    mean = np.broadcast_to(draws.mean(axis=1, keepdims=True), draws.shape)
    found = uncertainty.decompose(draws)
    np.testing.assert_allclose(
        found.epistemic, stats.entropy(draws, mean, axis=2).mean(axis=1), atol=1e-12
    )
    assert found.epistemic.min() >= 0


@pytest.mark.parametrize("bad", [[[0.5, 0.5]], [[[2, -1]]], [[[0.2, 0.2]]], [[[np.nan, 1]]]])
def test_what_is_no_probability_is_refused(bad):
    with pytest.raises(ValueError, match="draws must"):
        uncertainty.decompose(bad)


def test_calibration_error_by_hand():
    proba = [[0.9, 0.1], [0.9, 0.1], [0.4, 0.6], [0, 1]]
    # Confidence 0.9 is right once in two, 0.6 and 1 are right.
    expected = (2 * 0.4 + 0.4 + 0) / 4
    assert uncertainty.expected_calibration_error(list("abbb"), proba) == pytest.approx(expected)
    swapped = uncertainty.expected_calibration_error(list("baaa"), proba, labels=["b", "a"])
    assert swapped == pytest.approx(expected)
    with pytest.raises(ValueError, match="labels="):
        uncertainty.expected_calibration_error(list("bbbb"), proba)


def test_risk_and_threshold_by_hand_with_a_tie():
    scored = [0] * 5, [0, 0, 1, 0, 1], [0.1, 0.2, 0.2, 0.5, 0.9]
    expected = [[0.2, 0.6, 0.8, 1], [0, 1 / 3, 1 / 4, 2 / 5], [0.1, 0.2, 0.5, 0.9]]
    np.testing.assert_allclose(uncertainty.risk_coverage_curve(*scored), expected)
    assert [uncertainty.rejection_threshold(*scored, a) for a in (0.6, 0.75, 0.9)] == [
        0.9,
        0.5,
        0.1,
    ]
    assert uncertainty.rejection_threshold([0], [1], [0.3]) == -np.inf


def test_it_reaches_through_pipelines_and_searches():
    X, y = load_iris(return_X_y=True)
    ensemble = AveragingEnsembleClassifier(LogisticRegression(), 3, bootstrap=True, random_state=0)
    inner = GridSearchCV(
        make_pipeline(StandardScaler(), ensemble), {"standardscaler__with_std": [True]}
    )
    outer = make_pipeline("passthrough", inner).fit(X, y)
    scaled = StandardScaler().fit_transform(X)
    np.testing.assert_allclose(
        uncertainty.sample_proba(outer, X), ensemble.fit(scaled, y).sample_proba(scaled)
    )
    np.testing.assert_allclose(
        uncertainty.predict_uncertainty(outer, X), ensemble.predict_uncertainty(scaled)
    )
    with pytest.raises(TypeError, match="one opinion"):
        uncertainty.sample_proba(LogisticRegression(), X)
