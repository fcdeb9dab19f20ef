"""The loggers, against the real libraries on local files. Each search is made in two calls."""

import pytest

import hyperasha as ha
from tests.hyperasha.tuning.test_callbacks import tune

pytestmark = pytest.mark.heavy


def test_tensorboard_has_one_run_for_each_with_its_whole_curve_and_status(tmp_path):
    from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
    from tensorboard.util.tensor_util import make_ndarray

    for count in (6, 14):
        result = tune(tmp_path / "run", [ha.TensorBoardLogger(tmp_path / "board")], n_trials=count)
    board = EventMultiplexer(tensor_size_guidance={"scalars": 0, "text": 0}).AddRunsFromDirectory(
        str(tmp_path / "board")
    )
    board.Reload()
    assert len(board.Runs()) == len(result.runs)
    for run in result.runs:
        assert make_ndarray(board.Tensors(str(run.id), "status")[-1].tensor_proto).item().decode() == run.status
        values = board.Tensors(str(run.id), "value") if run.curve else []
        assert [event.step for event in values] == list(run.resources)
        assert [make_ndarray(event.tensor_proto).item() for event in values] == pytest.approx(run.values)


def test_mlflow_has_one_run_for_each_with_its_whole_curve_and_status(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    from mlflow import MlflowClient

    uri = f"sqlite:///{tmp_path}/mlflow.db"
    for count in (6, 14):
        result = tune(tmp_path / "run", [ha.MLflowLogger("tuning", uri)], n_trials=count)
    client = MlflowClient(uri)
    tracked = client.search_runs([client.get_experiment_by_name("tuning").experiment_id])
    assert len(tracked) == len(result.runs)
    for one in tracked:
        run = result.runs[int(one.info.run_name.split()[1])]
        assert one.info.status == {"completed": "FINISHED", "failed": "FAILED"}.get(run.status, "KILLED")
        assert (one.data.tags["hyperasha.status"], float(one.data.params["x"])) == (run.status, run.config["x"])
        assert sorted((m.step, m.value) for m in client.get_metric_history(one.info.run_id, "value")) == run.curve
