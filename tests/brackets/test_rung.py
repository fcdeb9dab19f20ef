import math
from fractions import Fraction

from hypothesis import given, settings
from hypothesis import strategies as st

from brackets import Verdict
from brackets.rung import Rung


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 6), max_size=40), st.sampled_from(["1.1", "1.5", "2", "3", "4.5"]), st.booleans())
def test_the_leaders_are_those_that_counting_better_rivals_finds(losses, eta, keep_ties):
    rung = Rung(1, float(eta), "keep" if keep_ties else "first")
    for count, loss in enumerate(losses, 1):
        foreseen = rung.would_lead(loss)
        rung.note(count - 1, loss, Verdict.PAUSED)
        assert rung.leads(count - 1) == foreseen
        places = max(1, math.floor(count / Fraction(eta)))
        for trial, own in enumerate(losses[:count]):
            ahead = sum(rival < own for rival in losses[:count]) + (0 if keep_ties else losses[:trial].count(own))
            assert rung.leads(trial) == (ahead < places)


def test_waiting_trials_leave_best_first_and_the_earlier_of_equals_first():
    rung = Rung(1, 3, "first")
    for trial, loss in [(7, 2.0), (5, 1.0), (3, 2.0), (4, 0.5), (9, 1.5)]:
        rung.note(trial, loss, Verdict.PAUSED)
        rung.join_line(trial)
    rung.leave_line(4)
    rung.leave_line(9)
    rung.leave_line(7)
    rung.join_line(7)
    assert (rung.first_in_line(), list(rung.line())) == (5, [5, 7, 3])
    for trial in 5, 7, 3:
        rung.leave_line(trial)
    assert rung.first_in_line() is None
