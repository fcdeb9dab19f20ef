"""hyperasha: hyperparameter tuning with several ASHA brackets. Start with `tune`."""

import hyperasha._shadow  # noqa: F401 (it must come first)
from brackets import (
    Bracket,
    Decision,
    Judgment,
    Last,
    MeanStd,
    Retrain,
    Schedule,
    SmoothedMedian,
    Status,
    TailMean,
    Verdict,
)
from hyperasha.failures import SearchFailed
from hyperasha.journal import FolderInUse, JournalError
from hyperasha.parameters import Choice, Float, Int
from hyperasha.pools.inline import InlinePool
from hyperasha.pools.local import LocalPool
from hyperasha.records import (
    Estimate,
    Failure,
    FailureKind,
    Finalist,
    Job,
    Observation,
    Phase,
    RungRow,
    TrialRecord,
)
from hyperasha.result import Result, load
from hyperasha.samplers import Sampler, SearchView
from hyperasha.simulation import Simulation, VirtualClock, simulate
from hyperasha.space import Space
from hyperasha.trial import InvalidConfig, StopTrial, Trial
from hyperasha.tune import tune
from hyperasha.tuner import Tuner

__all__ = [
    "Bracket",
    "Choice",
    "Decision",
    "Estimate",
    "Failure",
    "FailureKind",
    "Finalist",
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
    "Simulation",
    "SmoothedMedian",
    "Space",
    "Status",
    "StopTrial",
    "TailMean",
    "Trial",
    "TrialRecord",
    "Tuner",
    "Verdict",
    "VirtualClock",
    "load",
    "simulate",
    "tune",
]
