"""Run a tuner's jobs as cross-validation fits on joblib, one rung at a time."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from brackets import Decision
from hyperasha.integrations.sklearn.folds import Fit, Problem
from hyperasha.integrations.sklearn.parked import ParkedFits
from hyperasha.integrations.sklearn.resources import Rows
from hyperasha.integrations.sklearn.stages import Stage
from hyperasha.records import Job
from hyperasha.space import Config
from hyperasha.tuning.tuner import Tuner

# A rung with few scores promotes by luck, so at least this many fits are made before any is judged.
SMALLEST_BATCH = 16
FITS_PER_WORKER = 2  # in one batch, so that few workers idle at its end


@dataclass
class _Candidate:
    job: Job
    params: dict[str, Any]
    level: float  # the last rung that it tried
    fits: dict[int, Fit] = field(default_factory=dict)
    scores: list[float] = field(default_factory=list)  # at that rung; empty if a fit failed


@dataclass
class CrossValidation:
    """Fits go out in batches and are told in a fixed order, so timing never changes the search."""

    tuner: Tuner
    problem: Problem
    params_of: Callable[[Config], dict[str, Any]]
    splits: Sequence[tuple[Rows, Rows]]
    stages: Mapping[float, Stage]
    verbose: int
    scoring_error: str = field(default="", init=False)
    _parked: ParkedFits = field(default_factory=ParkedFits, init=False)

    def run(self, parallel: Parallel) -> None:
        """Search until the tuner has no more jobs."""
        size = max(SMALLEST_BATCH, FITS_PER_WORKER * effective_n_jobs(parallel.n_jobs))
        batch: list[_Candidate] = []
        with parallel, closing(self._parked):
            while batch := self._topped_up(batch, size):
                self._advance(batch, parallel)
                # The best are told first, so that none passes a rung before a better one is known.
                batch.sort(key=lambda each: -sum(each.scores))
                batch = [each for each in batch if self._tell(each) is Decision.CONTINUE]

    def _topped_up(self, batch: list[_Candidate], size: int) -> list[_Candidate]:
        """The batch with new and promoted candidates added, until it has `size` fits to make."""
        size -= sum(len(self.stages[self._next_level(each)].folds) for each in batch)
        while size > 0 and (job := self.tuner.ask()):
            batch.append(_Candidate(job, self.params_of(job.config), job.start, self._parked.take(job.trial)))
            size -= len(self.stages[self._next_level(batch[-1])].folds)
        return batch

    def _next_level(self, candidate: _Candidate) -> float:
        return next(level for level in self.stages if level > candidate.level)

    def _advance(self, batch: list[_Candidate], parallel: Parallel) -> None:
        """Take each candidate to its next rung."""
        tasks = []
        for each in batch:
            each.level = self._next_level(each)
            amount, folds = self.stages[each.level]
            tasks += [(each, fold, amount) for fold in folds if each.fits.setdefault(fold, Fit()).amount < amount]
        tasks.sort(key=lambda task: -task[2])  # the longest first
        fits = parallel(
            delayed(self.problem.fit)(each.params, self.splits[fold], amount, each.fits[fold])
            for each, fold, amount in tasks
        )
        for (each, fold, _), fit in zip(tasks, fits, strict=True):
            each.fits[fold] = fit
            self.scoring_error = self.scoring_error or fit.scoring_error
        for each in batch:
            scores = [math.nan if f.error else f.numbers[self.problem.tuned_score(f.numbers)] for f in self._fits(each)]
            each.scores = scores if all(map(math.isfinite, scores)) else []

    def _fits(self, candidate: _Candidate) -> list[Fit]:
        return [candidate.fits[fold] for fold in self.stages[candidate.level].folds]

    def _tell(self, candidate: _Candidate) -> Decision:
        job, stage, fits = candidate.job, self.stages[candidate.level], self._fits(candidate)
        if self.verbose > 1:
            print(f"Candidate {job.trial} at {stage.amount}: {candidate.scores or 'no score'} {candidate.params}")
        if not candidate.scores:
            if stage.amount < self.problem.max_amount:
                return Decision.CONTINUE  # it may only need more, as 50 neighbours need 50 samples
            error = next((fit.error for fit in fits if fit.error), "A fold's score is not finite.")
            # Lists often combine into invalid pairs. The search tolerates many failures of this kind, few of others.
            self.tuner.fail(job, "invalid_config", error.strip().splitlines()[-1], error)
            return Decision.STOP
        metrics = {name: [fit.numbers[name] for fit in fits] for name in fits[0].numbers}
        decision = self.tuner.tell(job, candidate.level, candidate.scores, resumable=True, metrics=metrics)
        if decision is Decision.PAUSE:
            self._parked.put(job.trial, candidate.fits)
            for stopped in self.tuner.trim_paused():
                self._parked.drop(stopped)
        return decision
