import pytest

from benchmarks.search import cache
from benchmarks.search.__main__ import main


def test_a_second_run_adds_only_the_missing_searches(tmp_path, capsys):
    command = [str(tmp_path), "--tuners", "random", "--families", "wide", "--budgets", "4", "8"]
    main([*command, "--repeats", "2"])
    main([*command, "--repeats", "3"])
    assert len((cache.FOLDER / "random.jsonl").read_text().splitlines()) == len(cache.read("random")) == 18
    assert capsys.readouterr().out.rstrip().endswith("| 3 |")


def test_it_saves_a_plot(tmp_path):
    pytest.importorskip("matplotlib")
    path = tmp_path / "regret.png"
    main([str(tmp_path), "--tuners", "random", "--families", "wide", "--repeats", "2", "--plot", str(path)])
    assert path.read_bytes().startswith(b"\x89PNG")


def test_a_folder_without_tables_is_named(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main([str(tmp_path), "--families", "late"])
    assert str(tmp_path / "late") in capsys.readouterr().err
