"""Each example runs as a script in an empty folder, with the sizes at its top made small."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
SHORT = {
    "ask_tell": {},
    "cluster": {"TRAININGS": 5},
    "demo": {"EPOCHS": 3, "TRAININGS": 12},
    "gradient_boosting": {"ROUNDS": 60, "TRAININGS": 3},
    "late_bloomer": {"SEARCHES": 5},
    "noisy_rl": {"TRAININGS": 15},
    "ppo": {"STEPS": 4096, "TRAININGS": 7},
    "ppo_three_tasks": {"STEPS": 2048, "TRAININGS": 10, "TEST_SEEDS": 1},
    "pytorch_checkpoints": {"EPOCHS": 3, "TRAININGS": 4},
    "retrain_shortlist": {},
}
HEAVY = {
    "cluster": "distributed",
    "ppo": "stable_baselines3",
    "ppo_three_tasks": "stable_baselines3",
    "pytorch_checkpoints": "torch",
}
CHECKED_IN_DETAIL = {"demo", "late_bloomer", "retrain_shortlist"}


def run(name, folder):
    source = (EXAMPLES / f"{name}.py").read_text()
    for constant, value in SHORT[name].items():
        source, count = re.subn(rf"^{constant} = \S+", f"{constant} = {value}", source, flags=re.MULTILINE)
        assert count == 1
    (folder / "example.py").write_text(source)
    done = subprocess.run([sys.executable, "example.py"], cwd=folder, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    assert not re.search(r"\d+ failed", done.stdout)
    return done.stdout


def test_no_example_is_left_out():
    assert {path.stem for path in EXAMPLES.glob("*.py")} == set(SHORT)


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.heavy] * (n in HEAVY)) for n in SHORT if n not in CHECKED_IN_DETAIL],
)
def test_an_example_prints_a_winner(name, tmp_path):
    pytest.importorskip(HEAVY.get(name, "hyperasha"))
    assert "Best: trial" in run(name, tmp_path)


def test_the_demo_retrains_and_loads_its_winner_and_can_run_twice(tmp_path):
    for _ in range(2):
        output = run("demo", tmp_path)
        assert "95% interval" in output
        assert "unseen digits right" in output
    assert len(list((tmp_path / "hyperasha_runs").glob("*/journal*"))) == 2


def test_several_brackets_find_the_late_bloomer_that_one_loses(tmp_path):
    one, several = map(float, re.findall(r"won (\d+)", run("late_bloomer", tmp_path)))
    assert one <= 1 < 4 <= several


def test_retraining_replaces_a_lucky_claim_with_a_true_one(tmp_path):
    output = run("retrain_shortlist", tmp_path)
    (claimed, truth), (estimate, final_truth) = (
        map(float, pair) for pair in re.findall(r"(0\.\d+); its truth is (0\.\d+)", output)
    )
    assert final_truth > truth
    assert abs(estimate - final_truth) < claimed - truth


def test_the_ppo_example_is_under_40_lines():
    assert len((EXAMPLES / "ppo.py").read_text().splitlines()) < 40
