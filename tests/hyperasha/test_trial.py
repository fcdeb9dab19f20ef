import numpy as np
import pytest

from hyperasha.trial import StopTrial, Trial


def test_a_trial_made_by_hand_records_plain_values_and_never_saves():
    trial = Trial({"lr": 0.1}, seed=7)
    trial.report(np.int64(1), np.float32(0.5), save=pytest.fail)
    trial.report(2, np.array([1, 2]), note="warm-up", accuracy=np.float64(0.9))
    assert trial.curve == [(1, 0.5), (2, [1.0, 2.0])]
    assert type(trial.curve[0][0]) is int


def test_rungs_are_those_still_ahead():
    trial = Trial({}, start=1, _ladder=(1, 3, 9))
    assert trial.rungs == (3, 9)
    trial.report(3, 0.0)
    assert trial.rungs == (9,)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"resource": "1"}, "resource"),
        ({"value": {"loss": 1}}, "value"),
        ({"save": "model.pt"}, "save"),
        ({"extra": object()}, "'extra'"),
    ],
)
def test_a_bad_report_names_its_argument(arguments, named):
    with pytest.raises(TypeError, match=named):
        Trial({}).report(**{"resource": 1, "value": 0.0} | arguments)


def test_except_exception_does_not_catch_the_stop_signal():
    assert not issubclass(StopTrial, Exception)
