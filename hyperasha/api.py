"""The two calls that most users need: `tune` and `load`."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from brackets import Across, Retrain, Schedule, Stop
from brackets.scores import Score, as_score
from hyperasha.execution.driver import Runner
from hyperasha.execution.pool import Pool
from hyperasha.result import Result
from hyperasha.samplers import Sampler
from hyperasha.samplers.source import checked_configs
from hyperasha.space import Space
from hyperasha.state.definition import codec_for
from hyperasha.storage import paths
from hyperasha.storage.codec import Codec
from hyperasha.trial import Objective
from hyperasha.tuning.callbacks import Callback
from hyperasha.tuning.opening import read_folder
from hyperasha.tuning.tuner import Tuner


def tune(
    objective: Objective,
    space: Space | Mapping[str, Any],
    *,
    mode: str,
    max_resource: float,
    budget: float | None = None,
    n_trials: int | None = None,
    timeout: float | str | timedelta | None = None,
    schedule: Schedule = Schedule(),  # noqa: B008 (it is frozen)
    score: Score | Callable[[list[float]], float] | None = None,
    sampler: str | Sampler = "model",
    configs: Iterable[Mapping[str, Any]] = (),
    retrain: Retrain | None = None,
    across: Across | Sequence[Any] | None = None,
    warm_start: Any = (),
    require: Mapping[str, tuple[float | None, float | None]] | None = None,
    stop: Stop | None = None,
    callbacks: Iterable[Callback] = (),
    seed: int | None = None,
    n_jobs: int = 1,
    pool: Pool | None = None,
    trial_timeout: float | str | timedelta | None = None,
    directory: str | os.PathLike[str] | None = None,
    allow_changes: bool = False,
    progress: bool = True,
) -> Result:
    """Search for the best configuration with several ASHA brackets at once.

    Give at least one of `budget`, `n_trials` and `timeout`; the first reached ends the search.

    Parameters
    ----------
    objective : callable
        Takes a `Trial`, trains ``trial.config`` and calls ``trial.report`` as it goes. Lambdas,
        closures and notebook functions work.
    space : dict or Space
        Maps names to `Float`, `Int`, `Choice`, lists, frozen scipy distributions or constants.
    mode : {"min", "max"}
        Whether lower or higher values are better.
    max_resource : int or float
        The resource of a fully trained trial: epochs, steps, tokens.
    budget : int or float, optional
        The total resource, retraining included.
    n_trials : int, optional
        The number of configurations to try.
    timeout : float, str or timedelta, optional
        Seconds of search, or a duration such as "8h". It is summed over resumes.
    schedule : Schedule
        The brackets and their rules.
    score : callable, optional
        Turns a trial's reports into the score that rungs compare, such as `Last` or `MeanStd`. By default
        they compare a forecast of the final score.
    sampler : {"model", "random", "sobol", "grid"} or object
        What proposes the configurations.
    configs : iterable of dict
        Configurations to try first, in order.
    retrain : Retrain, optional
        Retrain the shortlist on fresh seeds, and estimate the winner's true score.
    across : Across or list of tasks, optional
        Judge each configuration on several tasks and seeds. `max_resource` is one run's; `budget` counts all runs.
    warm_start : list of run folders, Results or Optuna studies
        Earlier searches that guide this one, as far as its own trials bear them out. They never compete for `best`.
    require : dict, optional
        Bounds on further reported metrics, as in ``{"latency_ms": (None, 5)}``. A trial outside them never wins.
    stop : Stop, optional
        End the search early, at a target or on a plateau.
    callbacks : list of callable
        Each is given every `Event`, in order, on one thread of this process.
    seed : int, optional
        Fixes configurations, brackets and trial seeds. If unset, one is drawn and recorded.
    n_jobs : int, default 1
        Short for ``pool=LocalPool(n_jobs)``; -1 means all cores.
    pool : LocalPool, InlinePool or DaskPool, optional
        Where trials run.
    trial_timeout : float, str or timedelta, optional
        The time that one call of the objective may take before it is killed.
    directory : path, optional
        The run folder; by default a new one under ``hyperasha_runs/``. An existing run is
        resumed, and a larger limit extends it.
    allow_changes : bool, default False
        Resume although the objective, its data or other code has changed since the folder's scores were made.
    progress : bool, default True
        Show progress on stderr.

    Returns
    -------
    Result

    Raises
    ------
    SearchFailed
        If trials keep failing. It carries the objective's traceback.
    UsageError
        If the objective uses its `Trial` in a way that would give a wrong result.

    Examples
    --------
    >>> import hyperasha as ha
    >>> def objective(trial):
    ...     for epoch in range(1, 10):
    ...         trial.report(epoch, (trial.config["x"] - 2) ** 2 + 1 / epoch)
    >>> result = ha.tune(objective, {"x": [1, 2, 3]}, mode="min", max_resource=9, n_trials=3)
    >>> result.best.config
    {'x': 2}
    """
    if budget is None and n_trials is None and timeout is None and stop is None:
        raise ValueError("tune needs at least one of budget, n_trials and timeout, got none of them")
    runner = Runner.checked(objective, n_jobs, pool, trial_timeout, progress)
    with Tuner(
        space,
        mode=mode,
        max_resource=max_resource,
        budget=budget,
        n_trials=n_trials,
        timeout=timeout,
        schedule=schedule,
        score=score,
        sampler=sampler,
        configs=configs,
        retrain=retrain,
        across=across,
        warm_start=warm_start,
        require=require,
        stop=stop,
        callbacks=callbacks,
        seed=seed,
        directory=paths.new_folder_name() if directory is None else directory,
        allow_changes=allow_changes,
        _objective=objective,
    ) as tuner:
        return runner.run(tuner)


def load(
    directory: str | os.PathLike[str],
    *,
    space: Space | Mapping[str, Any] | None = None,
    configs: Iterable[Mapping[str, Any]] = (),
    score: Score | Callable[[list[float]], float] | None = None,
) -> Result:
    """Read a run folder, also while its search runs. No stored code is run.

    Objects in configurations, such as classes, come back as placeholders that show their names.
    Pass the search's `space` (or `configs`) to get the objects, and its `score` if that was a function
    and you mean to retrain.
    """
    codec, configs = Codec(), list(configs)
    if space or configs:
        space = space if isinstance(space, Space) else Space(space or {})
        codec = codec_for(space, checked_configs(configs, space))
    return read_folder(Path(directory), codec, None if score is None else as_score(score))
