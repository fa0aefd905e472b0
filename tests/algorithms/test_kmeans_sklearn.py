"""`HarmonicKMeans` inside scikit-learn's meta-estimators."""

import subprocess
import sys

import numpy as np
import pandas
import pytest
from sklearn.base import clone, is_clusterer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from streamseg import HarmonicKMeans

LABELS = [0, 1] * 6
RAGGED = [np.linspace(label, 1 - label, 8 + index) + index / 100 for index, label in enumerate(LABELS)]
EQUAL = np.array([sequence[:8] for sequence in RAGGED])
parametrize_inputs = pytest.mark.parametrize(
    "X",
    [RAGGED, pandas.Series(RAGGED), EQUAL[..., None], pandas.DataFrame(EQUAL)],
    ids=["list", "series", "array", "data_frame"],
)


@parametrize_inputs
def test_pipeline_as_last_step_and_as_transformer(X):
    clusterer = make_pipeline(FunctionTransformer(), HarmonicKMeans(2)).fit(X)
    assert is_clusterer(clusterer)
    assert adjusted_rand_score(LABELS, clusterer.predict(X)) == 1
    classifier = make_pipeline(HarmonicKMeans(2), LogisticRegression())
    assert list(cross_val_score(classifier, X, LABELS, cv=2, error_score="raise")) == [1, 1]


@parametrize_inputs
def test_grid_search_with_default_scoring(X):
    search = GridSearchCV(HarmonicKMeans(), {"n_clusters": np.arange(1, 3)}, cv=2, error_score="raise").fit(X)
    assert search.best_params_ == {"n_clusters": 2}
    assert adjusted_rand_score(LABELS, search.predict(X)) == 1


def test_score_is_negative_inertia_of_held_out_sequences():
    model = HarmonicKMeans(2).fit(RAGGED[6:])
    assert model.score(RAGGED[6:]) == pytest.approx(-model.inertia_, rel=1e-4)
    assert cross_val_score(HarmonicKMeans(2), RAGGED, cv=2)[0] == pytest.approx(model.score(RAGGED[:6]))


def test_clone_has_the_parameters_but_not_the_fit():
    model = HarmonicKMeans(2, init=RAGGED[:2], regions=5).fit(RAGGED)
    copy = clone(model)
    assert not hasattr(copy, "cluster_centers_")
    np.testing.assert_array_equal(copy.fit_transform(iter(RAGGED)), model.transform(RAGGED))


def test_scikit_learn_is_not_needed():
    script = (
        "import sys; sys.modules['sklearn'] = None; import streamseg;"
        "X = [[0, 1], [5, 6, 7]]; streamseg.HarmonicKMeans(2).fit(X).score(X)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
