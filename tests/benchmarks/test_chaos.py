from benchmarks.chaos import chaos


def test_a_search_survives_random_kills_of_its_workers_and_its_driver(tmp_path):
    done, _ = chaos(tmp_path, kills=5, seed=7)
    assert done.total() == 5
