import math

import pytest

from benchmarks import cluster


def test_more_workers_reach_a_target_sooner_and_an_impossible_one_never():
    (alone, never), (together, _) = (cluster.times_to_regret(workers, 0, (0.8, -1), 60) for workers in (1, 8))
    assert 0.5 <= together < alone < never == math.inf


@pytest.mark.heavy
def test_feeding_measures_every_row_on_a_real_cluster():
    pytest.importorskip("distributed")
    rows = [line.split()[-4:] for line in cluster.feeding(slots=2, scale=0.02)][2:]
    assert len(rows) == 6 and all(float(driver) > 0 for driver, *_ in rows)
