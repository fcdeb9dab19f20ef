"""hyperasha: hyperparameter tuning with several ASHA brackets. Start with `tune`."""

import importlib
from typing import TYPE_CHECKING

import hyperasha._shadow  # noqa: F401 (it must come first)
from brackets import (
    AUC,
    Across,
    Best,
    Bracket,
    Decision,
    Judgment,
    Last,
    MeanStd,
    Retrain,
    Schedule,
    SmoothedMedian,
    Status,
    Stop,
    TailMean,
    Verdict,
)
from hyperasha.analysis.diagnosis import Diagnosis, Finding, Severity
from hyperasha.api import load, tune
from hyperasha.execution.inline import InlinePool
from hyperasha.execution.local.pool import LocalPool
from hyperasha.records import (
    Comparison,
    Estimate,
    Event,
    Failure,
    FailureKind,
    Finalist,
    Job,
    Observation,
    Phase,
    RungRow,
    TrialRecord,
)
from hyperasha.result import Result
from hyperasha.samplers import Sampler, SearchView
from hyperasha.simulation import Simulation, VirtualClock, simulate
from hyperasha.space import Space
from hyperasha.space.parameters import Choice, Float, Int
from hyperasha.storage.journal import FolderInUse, JournalError
from hyperasha.trial import InvalidConfig, StopTrial, Trial, UsageError
from hyperasha.tuning.failure_limit import SearchFailed
from hyperasha.tuning.tuner import Tuner

__all__ = [
    "AUC",
    "Across",
    "Best",
    "Bracket",
    "Choice",
    "Comparison",
    "Decision",
    "Diagnosis",
    "Estimate",
    "Event",
    "Failure",
    "FailureKind",
    "Finalist",
    "Finding",
    "Float",
    "FolderInUse",
    "InlinePool",
    "Int",
    "InvalidConfig",
    "Job",
    "JournalError",
    "Judgment",
    "Last",
    "LocalPool",
    "MeanStd",
    "Observation",
    "Phase",
    "Result",
    "Retrain",
    "RungRow",
    "Sampler",
    "Schedule",
    "SearchFailed",
    "SearchView",
    "Severity",
    "Simulation",
    "SmoothedMedian",
    "Space",
    "Status",
    "Stop",
    "StopTrial",
    "TailMean",
    "Trial",
    "TrialRecord",
    "Tuner",
    "UsageError",
    "Verdict",
    "VirtualClock",
    "load",
    "simulate",
    "tune",
]

# These need an extra, so they are imported on first use, and `import *` leaves them out.
_LAZY = {
    "DaskPool": "execution.dask",
    "HyperASHASearchCV": "integrations.sklearn",
    "MLflowLogger": "integrations.trackers",
    "TensorBoardLogger": "integrations.trackers",
    "OptunaSampler": "integrations.optuna",
    "SB3Callback": "integrations.sb3",
}

if TYPE_CHECKING:
    from hyperasha.execution.dask import DaskPool as DaskPool
    from hyperasha.integrations.optuna import OptunaSampler as OptunaSampler
    from hyperasha.integrations.sb3 import SB3Callback as SB3Callback
    from hyperasha.integrations.sklearn import HyperASHASearchCV as HyperASHASearchCV
    from hyperasha.integrations.trackers import MLflowLogger as MLflowLogger
    from hyperasha.integrations.trackers import TensorBoardLogger as TensorBoardLogger
else:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module 'hyperasha' has no attribute {name!r}")
        return getattr(importlib.import_module(f"hyperasha.{_LAZY[name]}"), name)
