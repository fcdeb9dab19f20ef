import threading

import pytest

import hyperasha as ha


def objective(trial):
    for step in range(trial.start + 1, 10):
        if trial.id == 1:
            raise RuntimeError("boom")
        trial.report(step, [trial.config["x"], trial.config["x"] + 2 / step], save=lambda folder: None, step=step)


def tune(folder, callbacks, objective=objective, **settings):
    settings = {"n_trials": 20, "pool": ha.InlinePool(), "progress": False, "seed": 0} | settings
    return ha.tune(
        objective, {"x": ha.Float(0, 1)}, mode="min", max_resource=9, directory=folder, callbacks=callbacks, **settings
    )


@pytest.mark.parametrize("across", [None, ["a", "b"]])
def test_callbacks_hear_every_report_and_each_runs_true_status_in_order(tmp_path, across):
    events = []
    result = tune(tmp_path, [events.append], retrain=ha.Retrain(2, 1, 1), across=across)
    assert {"resumed", "failed", "paused"} <= {event.kind for event in events}
    for run in result.runs:
        own = [event for event in events if event.trial == run.id]
        assert (own[0].kind, own[0].config, own[0].task, own[-1].kind) == ("started", run.config, run.task, run.status)
        reports = [event for event in own if event.kind == "report"]
        assert run.parts or [(event.metrics["step"], event.value) for event in reports] == run.curve


def test_a_callback_that_blocks_or_fails_holds_up_no_trial(tmp_path, capsys):
    last_has_run, heard = threading.Event(), []

    def watched(trial):
        if trial.id == 19:
            last_has_run.set()
        objective(trial)

    result = tune(tmp_path, [lambda event: 1 / 0, lambda event: heard.append(last_has_run.wait(60))], watched)
    assert all(heard) and len(heard) > len(result.trials) == 20
    assert capsys.readouterr().err.count("ZeroDivisionError") == 1


def test_a_run_that_is_cut_off_is_interrupted(tmp_path):
    def impatient(trial):
        raise KeyboardInterrupt

    events = []
    with pytest.raises(KeyboardInterrupt):
        tune(tmp_path, events.append, impatient)
    assert [event.kind for event in events] == ["started", "interrupted"]


@pytest.mark.parametrize("callbacks", [["print"], [dict], "print"])
def test_what_is_no_callback_is_refused(tmp_path, callbacks):
    with pytest.raises(TypeError, match="callbacks must be"):
        tune(tmp_path, callbacks)
