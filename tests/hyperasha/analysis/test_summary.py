import subprocess
import sys
from pathlib import Path

import pytest

import hyperasha as ha
from tests.support.searches import make, noisy, play


@pytest.mark.parametrize("retrain", [None, ha.Retrain(3, 3)])
def test_the_printed_result_has_the_winner_first_then_the_shortlist_and_the_rung_tables(retrain):
    result = play(make(n_trials=30, retrain=retrain), noisy).result
    lines = str(result).splitlines()
    assert lines[0].startswith(f"Best: trial {result.best.id}, x=")
    assert ("95% interval" in lines[1]) == bool(retrain)
    shortlist = next(i for i, line in enumerate(lines) if line.startswith("Shortlist"))
    assert lines[shortlist + 2].split()[0] == str(result.best.id)
    assert {"resource", "records", "cutoff", "promoted", "stopped"} <= set(lines[lines.index("Rungs") + 1].split())


def test_a_search_without_a_score_prints_its_failures():
    tuner = make()
    assert str(tuner.result()).startswith("No trial has a score.")
    tuner.fail(tuner.ask(), "out_of_memory", "tried 9 GiB")
    assert "Failed as out_of_memory: 1, first trial 0: tried 9 GiB" in str(tuner.result())


def test_users_text_cannot_steer_the_terminal():
    tuner = make({"\x1b[2J": ["\x07", "\rb"]})
    tuner.tell(tuner.ask(), 27, 1)
    tuner.fail(tuner.ask(), "error", "\x1b]0;title\x07")
    assert all(line.isprintable() for line in str(tuner.result()).split("\n"))


@pytest.mark.parametrize("score", [None, ha.Last(), ha.SmoothedMedian(2), ha.MeanStd(detrend=True)], ids=repr)
def test_scores_of_diverged_trials_break_nothing(score):
    def huge(job, step):
        return 1e300 * (-1) ** (job.trial // 2 + step // 4)

    assert "Trials: 9" in str(play(make(n_trials=9, score=score, retrain=ha.Retrain(top=2)), huge).result)


def test_printing_an_ordinary_search_does_not_import_scipy_stats():
    code = "import sys; from tests.support.problems import healthy; str(healthy())"
    code += "; assert 'scipy.stats' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[3])
