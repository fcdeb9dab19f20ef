import numpy as np
import pytest
from sklearn import config_context, ensemble
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hyperasha.integrations.sklearn.resources import Epochs, EstimatorParameter, Samples

DATA = X, y = make_classification(120, 6, random_state=0)
FOREST = ensemble.RandomForestClassifier(random_state=0)


def trained(resource, estimator, *amounts, **params):
    model, done = clone(estimator), 0
    for amount in amounts:
        resource.train(model, DATA, params, done, amount)
        done = amount
    return model


@pytest.mark.parametrize("seed", range(10))
def test_subsamples_are_nested_ordered_and_hold_every_class(seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat([0, 1, 2], [800, 190, 10]))
    train, samples = np.sort(rng.choice(1000, 800, replace=False)), Samples(1000, labels, seed)
    small, large = samples.rows(train, 40), samples.rows(train, 500)
    assert (len(small), len(large)) == (32, 400)
    assert set(small) < set(large) < set(train)
    assert (np.diff(large) > 0).all()
    assert set(labels[small]) == {0, 1, 2}
    assert np.mean(labels[large] == 0) == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (FOREST, "n_estimators"),
        (ensemble.ExtraTreesClassifier(max_depth=3, random_state=0), "n_estimators"),
        (ensemble.BaggingClassifier(random_state=0), "n_estimators"),
        (ensemble.GradientBoostingClassifier(subsample=0.5, random_state=0), "n_estimators"),
        (ensemble.HistGradientBoostingClassifier(random_state=0), "max_iter"),
        (make_pipeline(StandardScaler(), PCA(3, random_state=0), FOREST), "randomforestclassifier__n_estimators"),
    ],
)
def test_a_warm_start_ends_with_the_model_of_a_cold_one(estimator, name):
    resource = EstimatorParameter(name)
    assert resource.can_continue(trained(resource, estimator, 2))
    warm, cold = trained(resource, estimator, 2, 6), trained(resource, estimator, 6)
    assert warm.predict_proba(X) == pytest.approx(cold.predict_proba(X))


def test_a_warm_start_keeps_the_trees_that_it_has():
    resource = EstimatorParameter("n_estimators")
    model = trained(resource, FOREST, 2)
    first = model.estimators_[0]
    resource.train(model, DATA, {}, 2, 6)
    assert (len(model.estimators_), model.estimators_[0]) == (6, first)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (LogisticRegression(), "max_iter"),
        (FOREST, "max_depth"),
        (ensemble.AdaBoostClassifier(), "n_estimators"),
        (ensemble.BaggingClassifier(oob_score=True), "n_estimators"),
        (ensemble.GradientBoostingClassifier(n_iter_no_change=2), "n_estimators"),
        (ensemble.HistGradientBoostingClassifier(early_stopping=True), "max_iter"),
        (make_pipeline(PCA(3), FOREST), "randomforestclassifier__n_estimators"),
    ],
)
def test_no_warm_start_where_it_could_give_another_model(estimator, name):
    resource = EstimatorParameter(name)
    assert not resource.can_continue(trained(resource, estimator, 2))


@pytest.mark.parametrize("routing", [False, True])
def test_epochs_add_up_and_each_pipeline_step_gets_its_own_fit_parameters(routing):
    weights, scaler, sgd = np.linspace(0.1, 2, len(y)), StandardScaler(), SGDClassifier(random_state=0)
    expected, scaled = clone(sgd), clone(scaler).fit_transform(X, sample_weight=weights)
    for _ in range(5):
        expected.partial_fit(scaled, y, classes=[0, 1], sample_weight=weights)
    with config_context(enable_metadata_routing=routing):
        params = {"standardscaler__sample_weight": weights, "sgdclassifier__sample_weight": weights}
        if routing:
            params = {"sample_weight": weights}
            scaler.set_fit_request(sample_weight=True)
            sgd.set_fit_request(sample_weight=True)
        model = trained(Epochs(y), make_pipeline(scaler, sgd), 2, 5, **params)
    assert model.decision_function(X) == pytest.approx(expected.decision_function(scaled))
