import numpy as np
import pytest

from benchmarks.search.families import load_family
from benchmarks.search.peers import PEERS, run_peer
from benchmarks.search.tables import TableTask

TASK = load_family("", "conditional")[0]


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.heavy] if "-gp-" in name else []) for name in PEERS if name != "syne-cqr"],
)
def test_a_long_search_passes_through_the_results_of_shorter_ones(name):
    pytest.importorskip({"syne": "syne_tune", "smac": "smac"}.get(name[:4], "optuna"))
    assert run_peer(name, TASK, 0, [4, 8], 4)[4] == run_peer(name, TASK, 0, [4], 4)[4]


@pytest.mark.parametrize("name", ["optuna-tpe-hyperband", "optuna-tpe-halving"])
def test_reporting_only_at_rungs_changes_nothing_that_optuna_does(name):
    def history(peer):
        runs, trials = TASK.start(0), []
        for _ in range(40):
            trial, config = peer.ask()
            stop = next(s for s, loss in enumerate(runs.train(config), 1) if not peer.tell(trial, s, loss))
            trials.append((config, stop))
        return trials

    told_everything = PEERS[name](TASK, 0)
    told_everything.judged_at = range(TASK.steps)
    assert history(PEERS[name](TASK, 0)) == history(told_everything)


@pytest.mark.parametrize(("mode", "sign"), [("min", 1), ("max", -1)])
def test_the_pick_is_the_best_at_the_highest_resource(write_table, mode, sign):
    curves = sign * np.array([[[-9, 3]], [[5, 1]], [[0, 2]]])
    task = TableTask("early", write_table([[0], [1], [2]], curves, mode))
    assert run_peer("random", task, 0, [3], 1) == {3: 0}
