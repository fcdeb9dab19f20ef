from benchmarks.sklearn_search import main


def test_the_table_has_each_searchs_time_and_score(capsys):
    main(["--tasks", "cancer", "--candidates", "6", "--repeats", "2"])
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    assert (rows[0][1], rows[0][3], rows[-1][1]) == ("halving", "1.00", "hyperasha, default")
    assert 0.9 < float(rows[-1][4].split(" ± ")[0]) <= 1
