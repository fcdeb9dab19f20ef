"""Run a tuner's jobs as cross-validation fits on joblib, one rung at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from brackets import Decision
from hyperasha.records import Job
from hyperasha.sklearn.folds import Fit, Problem
from hyperasha.sklearn.resources import Rows
from hyperasha.space import Config
from hyperasha.tuner import Tuner

FITS_A_WORKER = 3  # in one batch, so that few workers idle at its end
KEPT_CANDIDATES = 16  # paused ones whose models stay in memory; any other trains afresh if promoted


@dataclass
class _Candidate:
    job: Job
    params: dict[str, Any]
    level: float  # the last rung that it tried
    fits: dict[int, Fit] = field(default_factory=dict)
    merit: float = 0


@dataclass
class CrossValidation:
    """Fits go out in batches and are told in order, so a seed and a number of workers fix the search."""

    tuner: Tuner
    problem: Problem
    params_of: Callable[[Config], dict[str, Any]]
    splits: Sequence[tuple[Rows, Rows]]
    levels: Sequence[float]
    all_folds: bool
    refit: object
    verbose: int

    def run(self, parallel: Parallel) -> None:
        """Search until the tuner has no more jobs."""
        workers = effective_n_jobs(parallel.n_jobs)
        room = 1 if workers == 1 else FITS_A_WORKER * workers
        # Folds that train on the most come first: the early folds of a time series say little.
        self._order = sorted(range(len(self.splits)), key=lambda fold: -len(self.splits[fold][0]))
        self._paused: dict[int, _Candidate] = {}
        running: list[_Candidate] = []
        with parallel:
            while running := self._topped_up(running, room):
                tasks = [(each, fold, self._next(each)) for each in running for fold in self._folds(self._next(each))]
                tasks.sort(key=lambda task: -task[2])  # the longest first
                fits = parallel(
                    delayed(self.problem.fit)(each.params, self.splits[fold], round(level), each.fits.get(fold, Fit()))
                    for each, fold, level in tasks
                )
                for (each, fold, level), fit in zip(tasks, fits, strict=True):
                    each.fits[fold], each.level = fit, level
                running = [each for each in running if self._tell(each) is Decision.CONTINUE]

    def _topped_up(self, running: list[_Candidate], room: int) -> list[_Candidate]:
        room -= sum(len(self._folds(self._next(each))) for each in running)
        while room > 0 and (job := self.tuner.ask()):
            fits = self._paused.pop(job.trial).fits if job.trial in self._paused else {}
            running.append(_Candidate(job, self.params_of(job.config), job.start, fits))
            room -= len(self._folds(self._next(running[-1])))
        return running

    def _next(self, candidate: _Candidate) -> float:
        return next(level for level in self.levels if level > candidate.level)

    def _folds(self, level: float) -> list[int]:
        """A rung uses the same share of the folds as of the resource."""
        share = 1 if self.all_folds else level / self.levels[-1]
        return self._order[: math.ceil(round(share * len(self._order), 6))]

    def _tell(self, candidate: _Candidate) -> Decision:
        folds = sorted(self._folds(candidate.level))
        fits = [candidate.fits[fold] for fold in folds]
        error = next((fit.error for fit in fits if fit.error), "")
        scores = [] if error else [fit.numbers[tuned_score(fit.numbers, self.refit)] for fit in fits]
        if self.verbose > 1:
            print(
                f"candidate {candidate.job.trial} at {round(candidate.level)}: {scores or 'failed'} {candidate.params}"
            )
        if error or not all(map(math.isfinite, scores)):
            if candidate.level < self.levels[-1]:
                return Decision.CONTINUE  # it may only need more, as 50 neighbours need 50 samples
            message = error.strip().splitlines()[-1] if error else f"The fold scores are not finite: {scores}"
            # Lists of values often cross into invalid pairs, so the search must not give up after a few.
            self.tuner.fail(candidate.job, "invalid_config", message, error)
            return Decision.STOP
        metrics = {name: [fit.numbers[name] for fit in fits] for name in fits[0].numbers} | {"folds": folds}
        decision = self.tuner.tell(candidate.job, candidate.level, scores, resumable=True, metrics=metrics)
        if decision is Decision.PAUSE:
            candidate.merit = sum(scores)
            self._paused[candidate.job.trial] = candidate
            if len(self._paused) > KEPT_CANDIDATES:
                del self._paused[min(self._paused.values(), key=lambda each: (each.level, each.merit)).job.trial]
        return decision


def tuned_score(numbers: Sequence[str] | dict[str, Any], refit: object) -> str:
    """The test score that the search maximises: the one that `refit` names, else the first."""
    names = [name for name in numbers if name.startswith("test_")]
    if not isinstance(refit, str) or names == ["test_score"]:
        return names[0]
    if f"test_{refit}" not in names:
        raise ValueError(f"refit must name one of the scores {[name[5:] for name in names]}, got {refit!r}")
    return f"test_{refit}"
