import pytest

import hyperasha as ha

pytestmark = pytest.mark.heavy


def test_both_tools_get_the_same_steps_and_a_second_run_reads_the_cache(tmp_path, monkeypatch, capsys):
    pytest.importorskip("stable_baselines3")
    from benchmarks import rl

    monkeypatch.setattr(rl.cache, "FOLDER", tmp_path)
    monkeypatch.setattr(
        rl, "SPACE", {"gae_lambda": ha.Float(0.5, 1), "n_steps": ha.Choice([2]), "n_epochs": ha.Int(1, 2)}
    )
    arguments = ["--searches", "1", "--every", "32", "--trainings", "6", "--unseen-seeds", "2"]
    rl.main(arguments)
    table = capsys.readouterr().out
    ours, theirs = (int(row.split(" | ")[2].replace(",", "")) for row in table.splitlines() if " | 0 | " in row)
    assert 5 * 288 <= ours <= 6 * 288 <= theirs < 7 * 288
    monkeypatch.setattr(rl, "train", None)
    rl.main(arguments)
    assert capsys.readouterr().out == table
