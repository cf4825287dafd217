import numpy as np
import pytest
from sklearn.base import BaseEstimator, is_classifier
from sklearn.datasets import load_iris
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, RandomizedSearchCV
from sklearn.neighbors import KNeighborsClassifier

from skcloud import GeneticSearchCV

X, y = load_iris(return_X_y=True)
KNN = {"n_neighbors": [1, 5, 30, 70], "p": [1, 2], "weights": ["uniform", "distance"]}
HILL = {name: range(16) for name in "abcd"}
ONE_FOLD = [([0], [1])]


class Hill(BaseEstimator):
    """Scores best at (3, 12, 7, 9)."""

    def __init__(self, a=0, b=0, c=0, d=0):
        self.a, self.b, self.c, self.d = a, b, c, d

    def fit(self, X, y=None):
        if self.a < 0:
            raise RuntimeError("below the hill")
        return self

    def score(self, X, y=None):
        return -np.abs(np.array([self.a, self.b, self.c, self.d]) - [3, 12, 7, 9]).sum()


def scores(search, key="mean_test_score"):
    results = search.cv_results_
    return {str(sorted(p.items())): s for p, s in zip(results["params"], results[key], strict=True)}


def test_on_a_small_grid_it_is_a_grid_search_with_groups_and_several_metrics():
    shared = {"cv": GroupKFold(3), "scoring": ["accuracy", "f1_macro"], "refit": "f1_macro"}
    groups = np.arange(150) % 7
    grid = GridSearchCV(KNeighborsClassifier(), KNN, **shared).fit(X, y, groups=groups)
    search = GeneticSearchCV(KNeighborsClassifier(), KNN, population_size=6, **shared)
    search.fit(X, y, groups=groups)
    assert scores(search, "mean_test_f1_macro") == scores(grid, "mean_test_f1_macro")
    assert search.history_["n_evaluated"] == [6, 12, 16]
    assert search.history_["best_score"][-1] == search.best_score_ == grid.best_score_
    assert is_classifier(search)
    assert search.score(X, y) > 0.9


def test_it_beats_a_random_search_of_as_many_fits_and_scores_nothing_twice():
    def genetic(seed):
        search = GeneticSearchCV(
            Hill(), HILL, population_size=15, patience=None, cv=ONE_FOLD, random_state=seed
        ).fit(X)
        assert len(scores(search)) == len(search.cv_results_["params"]) == 150
        assert search.history_["best_score"] == sorted(search.history_["best_score"])
        return search

    def blind(seed):
        return RandomizedSearchCV(Hill(), HILL, n_iter=150, cv=ONE_FOLD, random_state=seed).fit(X)

    ours, theirs = (
        np.mean([run(seed).best_score_ for seed in range(4)]) for run in (genetic, blind)
    )
    assert ours > theirs + 2
    assert genetic(0).cv_results_["params"] == genetic(0).cv_results_["params"]


def test_an_unseeded_splitter_gives_every_generation_the_same_folds():
    settings = {
        "cv": KFold(3, shuffle=True),
        "scoring": lambda _, X, y=None: X.sum(),
        "patience": 2,
    }
    search = GeneticSearchCV(Hill(), HILL, population_size=3, **settings).fit(X)
    assert len(set(search.cv_results_["split0_test_score"])) == 1
    assert search.history_["generation"] == [0, 1, 2]


def test_failed_fits_follow_error_score():
    grid = {"a": [-1, 0, 1]}
    for seed in range(6):
        search = GeneticSearchCV(Hill(), grid, population_size=2, cv=ONE_FOLD, random_state=seed)
        with pytest.warns((FitFailedWarning, UserWarning)):
            assert search.fit(X).best_params_ == {"a": 1}
    with pytest.raises(RuntimeError, match="below the hill"):
        search.set_params(error_score="raise").fit(X)
    with pytest.raises(ValueError, match="fits failed"):
        GeneticSearchCV(Hill(), {"a": [-1, -2]}, cv=ONE_FOLD).fit(X)


def test_verbose_is_one_bar(capsys):
    search = GeneticSearchCV(Hill(), HILL, population_size=2, n_generations=2, verbose=1).fit(X)
    shown = capsys.readouterr()
    assert (shown.out, "2/2" in shown.err, search.verbose) == ("", True, 1)


@pytest.mark.parametrize(
    "settings", [{"param_grid": [HILL, HILL]}, {"population_size": 1}, {"mutation_rate": 2}]
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        GeneticSearchCV(Hill(), HILL).set_params(**settings).fit(X)
