import os
import pickle
import threading
import warnings

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from scipy import sparse, stats
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, make_classification, make_regression
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import hyperasha as ha
from hyperasha.integrations.sklearn import HyperASHASearchCV
from hyperasha.integrations.sklearn.parked import ParkedFits

X, y = make_classification(300, 8, n_informative=5, random_state=0)
TREES = {"max_depth": stats.randint(1, 12), "min_samples_leaf": stats.randint(1, 30)}


def tree_search(**options):
    return HyperASHASearchCV(
        DecisionTreeClassifier(random_state=0), TREES, **{"n_candidates": 12, "random_state": 0, **options}
    )


class Spy(ClassifierMixin, BaseEstimator):
    """Scores its `quality`, and notes each fit in `Spy.seen`."""

    seen: list = []  # noqa: RUF012
    interrupt_at = None

    def __init__(self, quality=0.0, wobble=0.0):
        self.quality, self.wobble = quality, wobble

    def fit(self, X, y, sample_weight=None):
        if len(Spy.seen) == Spy.interrupt_at:
            raise KeyboardInterrupt
        if self.quality < 0:
            raise ArithmeticError("negative quality")
        Spy.seen.append((X[:, 0], y, sample_weight))
        self.classes_ = np.unique(y)
        return self

    def score(self, X, y, sample_weight=None):
        return self.quality + self.wobble * (X[0, 0] // 60 - 2)


ROWS = np.arange(300.0)[:, None]


@pytest.fixture(autouse=True)
def _fresh_spy(monkeypatch):
    monkeypatch.setattr(Spy, "seen", [])


@parametrize_with_checks(
    [
        HyperASHASearchCV(LogisticRegression(), {"C": [0.1, 1.0]}, cv=2, random_state=0, error_score="raise"),
        HyperASHASearchCV(Ridge(), {"alpha": [0.1, 1.0]}, cv=2, random_state=0, error_score="raise"),
    ]
)
@pytest.mark.filterwarnings("ignore")
def test_it_passes_the_estimator_checks(estimator, check):
    check(estimator)


def test_the_best_score_is_the_winners_full_cross_validation_score():
    search = tree_search(n_candidates=40).fit(X, y)
    by_hand = cross_val_score(clone(search.best_estimator_), X, y)
    results, best = search.cv_results_, search.best_index_
    assert [results[f"split{i}_test_score"][best] for i in range(5)] == pytest.approx(by_hand)
    assert search.best_score_ == pytest.approx(by_hand.mean())
    assert (results["rank_test_score"][best], results["n_resources"][best]) == (1, len(X))
    assert search.best_estimator_.tree_.n_node_samples[0] == len(X)
    assert search.n_candidates_[0] == len(pd.DataFrame(results)) == 40
    assert search.n_candidates_[-1] < 10


def test_a_candidate_that_stopped_early_never_outranks_one_that_went_further():
    results = pd.DataFrame(tree_search(n_candidates=40).fit(X, y).cv_results_).sort_values("rank_test_score")
    assert results["iter"].is_monotonic_decreasing
    assert results.filter(regex="split").iloc[-1].isna().sum() == 4


def test_with_a_seed_it_leaves_no_file_no_output_and_global_random_state_alone(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    before = pickle.dumps(np.random.get_state())
    tree_search().fit(X, y)
    assert (os.listdir(), tuple(capfd.readouterr())) == ([], ("", ""))
    assert pickle.dumps(np.random.get_state()) == before


def test_without_a_seed_it_draws_from_the_global_generator_as_scikit_learn_does():
    def two_searches():
        np.random.seed(0)
        return [tree_search(random_state=None).fit(X, y).cv_results_["params"] for _ in range(2)]

    first, second = two_searches()
    assert first != second
    assert two_searches() == [first, second]


def test_verbose_prints_each_evaluation_and_the_result(capsys):
    tree_search(verbose=2).fit(X, y)
    output = capsys.readouterr().out
    assert "Candidate 0 at" in output
    assert "Best: trial" in output


def test_a_seed_gives_one_search_in_this_process_on_threads_and_on_workers():
    alone = tree_search().fit(X, y).cv_results_
    with parallel_config(backend="threading", n_jobs=2):
        threads = tree_search().fit(X, y).cv_results_
    for other in (threads, tree_search(n_jobs=2).fit(X, y).cv_results_):
        assert other["params"] == alone["params"]
        assert other["mean_test_score"].tolist() == alone["mean_test_score"].tolist()
    assert tree_search(random_state=np.random.RandomState(1)).fit(X, y).cv_results_["params"] != alone["params"]


@pytest.mark.parametrize(("penalty", "winner"), [(0, 0.81), (0.5, 0.8)])
def test_the_spread_of_the_folds_counts_against_a_candidate(penalty, winner):
    candidates = [{"quality": [0.81], "wobble": [0.05]}, {"quality": [0.8]}]
    search = HyperASHASearchCV(Spy(), candidates, cv=KFold(5), std_penalty=penalty).fit(ROWS, y)
    assert search.best_score_ == pytest.approx(winner)


def test_a_few_candidates_are_all_cross_validated_in_full():
    search = HyperASHASearchCV(Spy(), {"quality": [0.1, 0.2, 0.3]}, n_iter=10, refit=False).fit(ROWS, y)
    assert [len(rows) for rows, _, _ in Spy.seen] == [240] * 15
    assert search.best_params_ == {"quality": 0.3}
    assert not hasattr(search, "predict")


@pytest.mark.parametrize("routing", [False, True])
def test_groups_stay_apart_and_weights_follow_their_rows(routing):
    groups, spy = np.arange(300) % 5, Spy()
    with config_context(enable_metadata_routing=routing):
        if routing:
            spy.set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        search = HyperASHASearchCV(spy, {"quality": stats.uniform()}, cv=GroupKFold(5), refit=False)
        search.fit(ROWS, y, groups=groups, sample_weight=ROWS[:, 0] + 1)
    assert len({len(rows) for rows, _, _ in Spy.seen}) > 1
    for rows, _, weights in Spy.seen:
        assert len(set(groups[rows.astype(int)])) == 4
        assert (weights == rows + 1).all()


def test_a_time_series_is_first_judged_on_its_longest_fold_in_order():
    HyperASHASearchCV(Spy(), {"quality": stats.uniform()}, cv=TimeSeriesSplit(5)).fit(ROWS, y)
    rows = Spy.seen[0][0]
    assert 200 < rows.max() < 250
    assert (np.diff(rows) > 0).all()


def test_all_folds_uses_every_fold_at_every_rung():
    search = tree_search(all_folds=True).fit(X, y)
    assert search.n_resources_ == [100, 300]
    assert not pd.DataFrame(search.cv_results_).filter(regex="split").isna().any(axis=None)


def test_more_brackets_spare_some_candidates_the_first_rung():
    def passed(brackets):
        distributions = {"quality": stats.uniform()}
        search = HyperASHASearchCV(Spy(), distributions, brackets=brackets, sampler="random", random_state=0)
        return search.fit(ROWS, y).n_candidates_[1]

    assert passed(3) > passed(1)


def test_pipeline_steps_can_be_searched_and_the_given_estimators_stay_unfitted():
    tree, svc = DecisionTreeClassifier(), SVC()
    branches = [
        {"model": [tree], "model__max_depth": [1]},
        {"model": [svc], "model__C": stats.lognorm(1), "scale": [StandardScaler(), "passthrough"]},
    ]
    pipeline = Pipeline([("scale", "passthrough"), ("model", LogisticRegression())])
    search = HyperASHASearchCV(pipeline, branches, n_iter=10, random_state=0).fit(X, y)
    assert isinstance(search.best_estimator_[-1], SVC)
    assert search.best_params_["model"] is svc
    assert not hasattr(svc, "support_")
    assert svc.C == 1
    assert search.cv_results_["param_model__max_depth"].count() == 1


def test_pandas_and_sparse_input_work():
    frame = pd.DataFrame({"size": X[:, 0], "kind": np.where(y, "a", "b")}, index=np.arange(300)[::-1])
    labels = pd.Series(np.where(y, "yes", "no"), index=frame.index)
    model = make_pipeline(make_column_transformer((OneHotEncoder(), ["kind"])), LogisticRegression())
    search = HyperASHASearchCV(model, {"logisticregression__C": stats.loguniform(1, 10)}, n_iter=9).fit(frame, labels)
    assert search.score(frame, labels) == 1
    assert list(search.feature_names_in_) == ["size", "kind"]
    assert tree_search().fit(sparse.coo_matrix(X), y).best_params_ == tree_search().fit(X, y).best_params_


def test_a_precomputed_kernel_is_subsampled_on_both_axes():
    def best(kernel, data):
        search = HyperASHASearchCV(SVC(kernel=kernel), {"C": stats.loguniform(1e-3, 1)}, n_iter=9, random_state=0)
        return search.fit(data, y).best_params_

    assert best("precomputed", X @ X.T) == best("linear", X)


def test_it_searches_without_targets_and_with_several():
    search = HyperASHASearchCV(KMeans(random_state=0), {"n_clusters": range(1, 10)}, random_state=0).fit(X)
    assert search.best_params_["n_clusters"] > 5
    data = make_regression(120, 4, n_targets=2, random_state=0)
    assert HyperASHASearchCV(Ridge(), {"alpha": stats.loguniform(1e-3, 1e3)}).fit(*data).score(*data) > 0.99


@pytest.mark.parametrize(
    "scoring", [{"a": "accuracy", "b": "f1"}, lambda model, X, y: {"a": 0.5, "b": model.score(X, y)}]
)
def test_with_several_metrics_refit_names_the_one_to_tune(scoring):
    search = tree_search(scoring=scoring, refit="b", return_train_score=True).fit(X, y)
    assert search.multimetric_
    assert search.best_score_ == search.cv_results_["mean_test_b"][search.best_index_]
    assert search.score(X, y) > 0.7
    assert {"rank_test_a", "mean_train_b", "std_fit_time", "mean_score_time"} <= search.cv_results_.keys()
    with pytest.raises(ValueError, match="refit"):
        tree_search(scoring=scoring, refit="c").fit(X, y)


def deep_only(model, X, y):
    return 1 / (model.max_depth > 1)


@pytest.mark.filterwarnings("ignore:One or more")
@pytest.mark.parametrize("error_score", [np.nan, -7])
def test_a_metric_that_raises_spoils_only_its_own_columns(error_score, tmp_path):
    options = {"scoring": {"other": deep_only, "tuned": "accuracy"}, "refit": "tuned", "error_score": error_score}
    arguments = DecisionTreeClassifier(random_state=0), {"max_depth": [1, 2, 5]}
    with pytest.warns(UserWarning, match="Scoring failed"):
        theirs = GridSearchCV(*arguments, return_train_score=True, **options).fit(X, y)
    ours = HyperASHASearchCV(*arguments, return_train_score=True, directory=tmp_path, **options)
    ours.set_params(sampler="grid", std_penalty=0)
    with pytest.warns(UserWarning, match="(?s)Scoring failed.*ZeroDivisionError"):
        ours.fit(X, y)
    for search in (ours, clone(ours).fit(X, y)):
        assert search.best_params_ == theirs.best_params_ == {"max_depth": 1}
        for name in ("mean_test_other", "mean_train_other", "split0_test_tuned", "rank_test_other"):
            np.testing.assert_allclose(search.cv_results_[name], theirs.cv_results_[name])
    with pytest.warns(FitFailedWarning, match="1 of 3"):
        assert ours.set_params(refit="other").fit(X, y).best_params_["max_depth"] > 1


def test_a_training_score_that_raises_fails_no_candidate():
    with pytest.warns(UserWarning, match="Scoring failed"):
        search = tree_search(scoring=lambda model, X, y: 1 / (len(y) == 60), return_train_score=True).fit(X, y)
    assert search.best_score_ == 1
    assert np.isnan(search.cv_results_["mean_train_score"]).all()


@pytest.mark.parametrize("spell", [lambda rows: np.isin(np.arange(300), rows), lambda rows: list(rows - 300)])
def test_folds_may_be_masks_or_count_from_the_end(spell):
    folds = list(KFold(5).split(X))
    plain, other = (tree_search(cv=cv).fit(X, y) for cv in (folds, [tuple(map(spell, fold)) for fold in folds]))
    assert other.cv_results_["mean_test_score"].tolist() == plain.cv_results_["mean_test_score"].tolist()


def test_a_few_candidates_in_a_list_of_dicts_are_all_cross_validated_in_full():
    search = HyperASHASearchCV(Spy(), [{"quality": [1, 2, 3, 4]}, {"quality": [5, 6, 7]}]).fit(ROWS, y)
    assert (search.n_resources_, search.n_candidates_) == ([300], [7])


@pytest.mark.parametrize(
    ("model", "second"), [(MultiOutputClassifier, np.arange(300) % 3), (OneVsRestClassifier, X[:, 0] > 0)]
)
def test_epochs_can_be_the_resource_with_several_targets(model, second):
    targets = pd.DataFrame({"a": y, "b": second.astype(int)})
    options = {"resource": "partial_fit", "max_resources": 3, "cv": 2, "error_score": "raise"}
    if model is OneVsRestClassifier:  # whose partial_fit takes one target
        targets = targets["b"]
    search = HyperASHASearchCV(model(SGDClassifier()), {"estimator__alpha": [0.1, 1]}, **options).fit(X, targets)
    assert search.predict(X).shape == targets.shape


def test_a_refit_function_picks_the_row():
    search = tree_search(refit=lambda results: 3).fit(X, y)
    assert search.best_params_ == search.cv_results_["params"][3]


def test_failed_candidates_warn_once_get_the_error_score_and_never_win():
    with pytest.warns(FitFailedWarning, match="(?s)20 of 21 candidates.*negative quality") as caught:
        search = HyperASHASearchCV(Spy(), {"quality": [*range(-20, 0), 0.5]}, error_score=9).fit(ROWS, y)
    assert len(caught) == 1
    assert search.best_params_ == {"quality": 0.5}
    assert sorted(search.cv_results_["mean_test_score"]) == [0.5] + [9] * 20


def test_errors_are_raised_on_request_and_when_nothing_works():
    with pytest.raises(ArithmeticError, match="negative quality"):
        HyperASHASearchCV(Spy(), {"quality": [-1, 1]}, error_score="raise").fit(ROWS, y)
    with pytest.raises(ValueError, match=r"(?s)All the 30 candidates failed.*negative quality"):
        HyperASHASearchCV(Spy(), {"quality": stats.uniform(-2, 1)}).fit(ROWS, y)


def test_a_candidate_that_only_needs_more_samples_gets_them():
    search = HyperASHASearchCV(KNeighborsClassifier(), {"n_neighbors": range(90, 120)}, error_score="raise")
    with warnings.catch_warnings(action="error"):
        assert set(search.fit(X, y).cv_results_["n_resources"]) == {300}


def test_a_parameter_can_be_the_resource():
    forest = RandomForestClassifier(9, random_state=0)
    search = HyperASHASearchCV(forest, TREES, resource="n_estimators", n_iter=9, cv=3, random_state=0).fit(X, y)
    assert search.best_params_["n_estimators"] == len(search.best_estimator_.estimators_) == 9
    assert search.cv_results_["param_n_estimators"].tolist() == search.cv_results_["n_resources"].tolist()
    assert not search.best_estimator_.warm_start
    assert search.best_score_ == pytest.approx(cross_val_score(search.best_estimator_, X, y, cv=3).mean())


def test_epochs_can_be_the_resource_also_for_the_refit():
    model = make_pipeline(StandardScaler(), SGDClassifier(random_state=0))
    distributions = {"sgdclassifier__alpha": stats.loguniform(1e-5, 10)}
    search = HyperASHASearchCV(model, distributions, resource="partial_fit", max_resources=9, n_iter=9, random_state=0)
    assert search.fit(*load_iris(return_X_y=True)).best_score_ > 0.8
    assert search.best_estimator_[-1].t_ == 9 * 150 + 1


@pytest.mark.parametrize(
    ("options", "first", "count"),
    [
        ({"min_resources": 50, "max_resources": 200, "factor": 2}, 50, 12),
        ({"min_resources": "smallest", "n_candidates": "exhaust", "aggressive_elimination": True}, 20, 15),
        ({"min_resources": "exhaust", "n_candidates": 9}, 33, 9),
        ({"min_resources": 300}, 300, 12),
        ({"factor": 1.5, "cv": 2, "n_candidates": 5}, 200, 5),
    ],
)
def test_the_halving_searchs_arguments_keep_their_meaning(options, first, count):
    search = tree_search(**options).fit(X, y)
    assert (search.min_resources_, search.n_candidates_[0]) == (first, count)
    assert search.n_resources_[-1] == options.get("max_resources", 300)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_iter": 3}, "n_candidates or n_iter"),
        ({"resource": "max_dept"}, "did you mean 'max_depth'"),
        ({"resource": "max_depth"}, "can't also be in param_distributions"),
        ({"resource": "partial_fit"}, "needs an estimator that has it"),
        ({"resource": "max_leaf_nodes"}, "max_resources must be a whole number"),
        ({"max_resources": 301}, "at most the 300 samples"),
        ({"min_resources": 301}, "at most max_resources=300"),
        ({"factor": 1}, "'factor' parameter"),
        ({"sampler": "tpe"}, "sampler must be one of"),
        ({"cv": []}, "at least one split"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        tree_search(**options).fit(X, y)


def test_an_interrupted_fit_goes_on_from_its_journal_and_other_data_starts_afresh(tmp_path, monkeypatch):
    search = HyperASHASearchCV(Spy(), {"quality": stats.uniform()}, refit=False, directory=tmp_path)
    monkeypatch.setattr(Spy, "interrupt_at", 25)
    with pytest.raises(KeyboardInterrupt):
        search.fit(ROWS, y)
    (folder,) = tmp_path.iterdir()
    begun = [trial.config for trial in ha.load(folder).trials]
    monkeypatch.setattr(Spy, "interrupt_at", None)
    params = search.fit(ROWS, y).cv_results_["params"]
    assert (len(params), params[: len(begun)]) == (30, begun)
    assert search.best_params_ == max(params, key=lambda p: p["quality"])
    fits = len(Spy.seen)
    assert clone(search).fit(ROWS, y).best_params_ == search.best_params_
    assert len(Spy.seen) == fits
    search.fit(ROWS + 1, y)
    assert len(list(tmp_path.iterdir())) == 2


def test_other_code_or_settings_get_a_fresh_search_and_the_same_do_not(tmp_path):
    def folders(step=lambda X: X, depths=(1, 2), weight=1, **options):
        model = Pipeline([("step", step if hasattr(step, "fit") else FunctionTransformer(step)), ("tree", tree)])
        search = HyperASHASearchCV(model, {"tree__max_depth": depths}, cv=2, directory=tmp_path, **options)
        search.fit(X, y, tree__sample_weight=np.full(300, weight))
        return len(list(tmp_path.iterdir()))

    tree = DecisionTreeClassifier()
    assert folders() == folders(step=lambda X: X) == folders(n_iter=40, verbose=0, refit=False) == 1
    others = [
        {"step": lambda X: X * 0},
        {"step": FrozenEstimator(StandardScaler().fit(X))},
        {"step": FrozenEstimator(StandardScaler().fit(X + 1))},
        {"scoring": make_scorer(lambda a, b: 0)},
        {"scoring": make_scorer(lambda a, b: 1)},
        {"depths": (1, 3)},
        {"weight": 2},
        {"std_penalty": 0},
        {"random_state": 1},
    ]
    assert [folders(**other) for other in others] == list(range(2, 11))


def test_it_can_be_nested_and_pickled():
    assert cross_val_score(tree_search(), X, y, cv=2).mean() > 0.6
    search = tree_search().fit(X, y)
    assert (pickle.loads(pickle.dumps(search)).predict_proba(X) == search.predict_proba(X)).all()


class Epochal(BaseEstimator):
    """Scores its `quality`, and notes each epoch in `Spy.seen`."""

    def __init__(self, quality=0.0, ballast=None):
        self.quality, self.ballast = quality, ballast

    def partial_fit(self, X, y):
        self.epochs_, self.weights_ = getattr(self, "epochs_", 0) + 1, self.ballast()
        Spy.seen.append((self.quality, X[:, 0].sum(), self.epochs_))

    fit = partial_fit

    def score(self, X, y):
        return self.quality


@pytest.mark.parametrize(("ballast", "count"), [(list, 400), (lambda: np.zeros(600_000), 12), (threading.Lock, 12)])
def test_a_promoted_candidate_repeats_no_epoch_however_many_or_large_the_paused_ones(ballast, count):
    options = {"resource": "partial_fit", "max_resources": 9, "n_iter": count, "cv": 2, "refit": False}
    model, distributions = Epochal(ballast=ballast), {"quality": stats.uniform()}
    search = HyperASHASearchCV(model, distributions, sampler="random", random_state=0, **options).fit(ROWS, y)
    assert len(set(Spy.seen)) == len(Spy.seen)
    assert search.best_score_ == max(search.cv_results_["param_quality"])


def test_the_paused_candidates_in_memory_are_bounded(monkeypatch):
    sizes, put = [], ParkedFits.put
    monkeypatch.setattr(ParkedFits, "put", lambda self, *fits: (put(self, *fits), sizes.append(len(self._parked))))
    HyperASHASearchCV(Spy(), {"quality": stats.uniform()}, n_iter=300, sampler="random", random_state=0).fit(ROWS, y)
    assert len(sizes) > 200 > 120 > max(sizes)


def test_a_large_model_can_be_trained_further_on_a_worker():
    wide = sparse.hstack([X, sparse.csr_matrix((300, 150_000))]).tocsr()  # joblib maps arrays above 1 MB
    options = {"resource": "partial_fit", "max_resources": 3, "n_iter": 9, "cv": 2, "n_jobs": 2, "random_state": 0}
    search = HyperASHASearchCV(SGDClassifier(), {"alpha": stats.uniform()}, error_score="raise", **options)
    assert search.fit(wide, y).n_resources_ == [1, 3, 3]
