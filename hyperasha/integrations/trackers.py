"""Callbacks that log a search to TensorBoard and to MLflow, with one tracked run for each run of the search."""

import hashlib
import os
import time
from numbers import Real
from pathlib import Path
from typing import Any

from hyperasha.analysis.text import value_text
from hyperasha.records import Event
from hyperasha.system.extras import needs

_MLFLOW_STATUS = {"completed": "FINISHED", "failed": "FAILED"}


def _numbers(event: Event) -> dict[str, float]:
    """What an event adds to a run's charts."""
    found = event.metrics | {"value": event.value} if event.kind == "report" else {}
    if event.kind not in ("report", "started", "resumed", "interrupted"):
        found = {"score": event.score}
    return {name: float(value) for name, value in found.items() if isinstance(value, Real)}


def _settings(event: Event) -> dict[str, Any]:
    return {
        "seed": event.seed,
        "phase": str(event.phase),
        **({} if event.task is None else {"task": event.task}),
    } | event.config


class TensorBoardLogger:
    """Writes each run's reports, configuration and status to ``folder/<run id>``. It needs the tensorboard extra.

    TensorBoard's steps are whole numbers, so a resource is rounded.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        with needs("tensorboard"):
            import tensorboard  # noqa: F401
        self.folder = Path(folder).expanduser().absolute()
        self.folder.mkdir(parents=True, exist_ok=True)

    def __call__(self, event: Event) -> None:
        from tensorboard.compat.proto.event_pb2 import Event as Record
        from tensorboard.plugins.hparams.summary_v2 import hparams_pb
        from tensorboard.plugins.scalar.summary_v2 import scalar_pb
        from tensorboard.plugins.text.summary_v2 import text_pb
        from tensorboard.summary.writer.record_writer import RecordWriter

        summaries = [scalar_pb(name, value) for name, value in _numbers(event).items()]
        if event.kind == "started":
            plain = {
                name: v if type(v) in (bool, int, float) else value_text(v) for name, v in _settings(event).items()
            }
            summaries.append(hparams_pb(plain, trial_id=str(event.trial)))
        if event.kind != "report":
            summaries.append(text_pb("status", event.kind))
        path = self.folder / str(event.trial) / "events.out.tfevents.hyperasha"
        path.parent.mkdir(exist_ok=True)
        with path.open("ab") as file:
            for summary in summaries:
                record = Record(wall_time=time.time(), step=round(event.resource), summary=summary)
                RecordWriter(file).write(record.SerializeToString())


class MLflowLogger:
    """Logs each run to an MLflow experiment. It needs the mlflow extra.

    A completed run is FINISHED and a failed one FAILED. MLflow has no word for a run that was paused, stopped,
    interrupted or infeasible, so that is KILLED, and the tag ``hyperasha.status`` says which.

    Parameters
    ----------
    experiment : str
        Its name. It is made if it doesn't exist.
    tracking_uri : str, optional
        By default MLflow's own.
    """

    def __init__(self, experiment: str = "hyperasha", tracking_uri: str | None = None) -> None:
        with needs("mlflow"):
            from mlflow import MlflowClient
        self._client = MlflowClient(tracking_uri)
        found = self._client.get_experiment_by_name(experiment)
        self._experiment = found.experiment_id if found else self._client.create_experiment(experiment)
        self._runs: dict[str, str] = {}

    def __call__(self, event: Event) -> None:
        from mlflow.entities import Metric, RunTag

        run, now = self._tracked(event), int(time.time() * 1000)
        metrics = [Metric(name, value, now, round(event.resource)) for name, value in _numbers(event).items()]
        tags = [] if event.kind == "report" else [RunTag("hyperasha.status", event.kind)]
        self._client.log_batch(run, metrics, tags=tags, synchronous=True)
        if event.kind in ("started", "resumed"):
            self._client.update_run(run, "RUNNING")
        elif event.kind != "report":
            self._client.set_terminated(run, _MLFLOW_STATUS.get(event.kind, "KILLED"))

    def _tracked(self, event: Event) -> str:
        """A run that an earlier call began is found again by its tag."""
        key = hashlib.sha256(f"{event.search} {event.trial} {event.seed}".encode(errors="replace")).hexdigest()[:16]
        if key not in self._runs:
            query = f"tags.`hyperasha.run` = '{key}'"
            found = [] if event.kind == "started" else self._client.search_runs([self._experiment], query)
            tags = {"hyperasha.run": key, "hyperasha.search": event.search}
            run = (
                found[0]
                if found
                else self._client.create_run(self._experiment, None, tags, f"{event.phase} {event.trial}")
            )
            self._runs[key] = run.info.run_id
            for name, value in () if found else _settings(event).items():
                self._client.log_param(run.info.run_id, name, value_text(value))
        return self._runs[key]
