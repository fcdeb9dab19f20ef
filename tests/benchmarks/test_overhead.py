from benchmarks import overhead


def test_the_meters_of_both_workers_count_every_step_of_the_budget(tmp_path):
    totals = overhead.hyperasha_workers(overhead.Meter(0.001, computing=False), 0.1, tmp_path, "random")
    assert 190 <= sum(steps for steps, _, _ in totals) <= 200
    assert all(0 < inside <= window for _, inside, window in totals)


def test_a_cost_is_given_for_each_size():
    costs = {size: cost for size, cost, _ in overhead.decision_costs(overhead.hyperasha_trials(), [50, 100])}
    assert list(costs) == [50, 100] and min(costs.values()) > 0
