"""Everything that has happened in a search. It changes only by `apply`, live and on load alike."""

import sys
from array import array
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, ClassVar

from msgspec.structs import asdict, replace

from brackets import Judgment, Status
from brackets.across import Across
from brackets.checks import number, positive
from brackets.ladder import Ladder, reached
from brackets.lessons import Lesson
from brackets.scores import BUILT_IN, Score, mean
from brackets.trials import FAILED, PAUSED, RUNNING, STOPPED, TRANSITIONS
from hyperasha.records import Limits, Observation, Phase
from hyperasha.state.bounds import Bounds
from hyperasha.state.ledger import Ledger
from hyperasha.state.observations import Observations
from hyperasha.state.parts import Parts, consequences
from hyperasha.state.runs import Retraining, Run
from hyperasha.storage import events
from hyperasha.storage.codec import Codec

_LARGEST = sys.float_info.max


class SearchState:
    """The state of a search. `apply` raises for an event that does not fit it, so a bad line is named as it is read."""

    definition: events.Defined

    def __init__(self, codec: Codec, score: Score | None = None, directory: Path | None = None) -> None:
        self.codec = codec
        self.score = score  # None where a loaded search lacks the user's function
        self.directory = directory
        self.format = events.FORMAT  # of the run folder
        self.defined = False
        self.sign = 1  # -1 when maximising
        self.across = Across()
        self.parts: Parts | None = None  # only under `across`
        self.open_wholes: dict[int, Run] = {}  # the running ones, but for those in `interrupted`
        self.bounds: Bounds | None = None  # only under `require`
        self.requests: dict[str, events.Steered] = {}  # by name
        self.wound_down: str | None = None  # the reason
        self.code: events.Code = {}
        self.search_inputs: dict[str, str] = {}  # digests, by path
        self.inputs = self.search_inputs  # those of this call's objective, which `Result.retrain` may have replaced
        self.ledger = Ledger()
        self.sessions: list[tuple[float, Limits]] = []  # when each call began, and its limits
        self.ladders: list[Ladder] = []
        self.first_report: float = 0  # where the objective first reports, and whether it could save there
        self.resumable = False
        self.ladders_settled = False
        self.runs: list[Run] = []  # by id
        self.trials: list[Run] = []  # the first run of each configuration
        self.further_runs: dict[int, list[Run]] = {}  # by trial: its configuration's other runs
        self.statuses = dict.fromkeys(Status, 0)  # of the trials
        self.interrupted: dict[int, Run] = {}  # running, but on no worker; in the order in which to resume them
        self.crashed: set[int] = set()  # the runs that have crashed in this call
        self.excused: set[int] = set()  # failed runs that are to run again
        self.misuse: events.Misused | None = None  # if that ended the latest call
        self.judgments: list[Judgment] = []
        self.observations = Observations()
        self.lessons: dict[tuple[int, float], Lesson] = {}  # the latest, by group and level
        self.volume = 0  # of the scores that they rest on
        self.lesson_history: list[tuple[int, list[Lesson]]] = []  # each with the number of judgments before it
        self.retraining: Retraining | None = None
        self.earlier_retraining: Retraining | None = None  # set aside while the search goes on
        self.earlier_winner: int | None = None
        self.shortlisted: set[int] = set()  # every finalist so far, and the leaders at the end of each earlier call

    def apply(self, event: events.Event) -> Sequence[Run]:
        """Change the state as an event says, and return the runs that it started, resumed or decided."""
        return self._HANDLERS[type(event)](self, event) or ()

    def runs_among(self, ids: Iterable[int]) -> list[Run]:
        """The runs that have these ids."""
        return [self.runs[run] for run in ids if run < len(self.runs)]

    @property
    def price(self) -> float:
        """The resource that one unit of a trial's resource costs: under `across`, about the number of its runs."""
        first = next(iter(self.parts.stages.values()), None) if self.parts else None
        return round(first.resource / first.level, 9) if first else self.across.runs

    # The search as a whole

    def _defined(self, event: events.Defined) -> None:
        if self.defined:
            raise ValueError("the search is defined already")
        positive("max_resource", event.max_resource)
        self._define(event)
        if event.across:
            self.across = Across(**self.codec.decode(event.across))
            scales = self.across.fixed_scales(event.mode)
            self.parts = Parts(
                self.across, self.sign, event.max_resource, scales or [None] * len(self.across.names), not scales
            )

    def _redefined(self, event: events.Redefined) -> None:
        self._define(replace(self.definition, **asdict(event)))

    def _define(self, definition: events.Defined) -> None:
        # A later call may have added an option, whose place an object of `configs` had then.
        self.codec.renamable = min(self.codec.space_objects, repr(definition.space).count("'$object'"))
        score = dict(self.codec.decode(asdict(definition))["score"])
        if self.score is None and (name := score.pop("name")) in BUILT_IN:
            self.score = BUILT_IN[name](**score)
        if definition.require != (self.bounds.ends if self.bounds else {}):
            self.bounds = Bounds(definition.require) if definition.require else None
        self.definition, self.defined, self.sign = definition, True, 1 if definition.mode == "min" else -1

    def _opened(self, event: events.Opened) -> None:
        self.interrupted = dict(sorted((self.interrupted | self.ledger.on_worker).items()))
        if event.limits.raised(self.ledger.limits):
            self.wound_down = None
        self.ledger.open_session(event.limits, event.only_retrains, event.time)
        self.sessions.append((event.time, event.limits))
        self.code |= event.code
        if not event.only_retrains:
            self.inputs = self.search_inputs
        self.shortlisted.update(event.leaders)
        self.crashed.clear()
        if self.excused:
            self.observations.forget(self.excused, scores_too=False)
        if not event.only_retrains or (self.misuse and self.runs[self.misuse.run].phase is not Phase.SEARCH):
            self.misuse = None

    def _steered(self, event: events.Steered) -> None:
        self.requests[event.name] = event

    def _wound_down(self, event: events.WoundDown) -> None:
        self.wound_down = event.reason

    def _read(self, event: events.Read) -> None:
        self.inputs.update(event.digests)

    def _ladders_set(self, event: events.LaddersSet) -> None:
        for ladder in event.ladders:
            number("eta", ladder.eta, above=1)
            positive("the lowest rung", min(ladder.rungs))
            positive("the highest rung", max(ladder.rungs))
        self.ladders, self.first_report = event.ladders, event.first_report
        self.resumable, self.ladders_settled = event.resumable, event.settled
        self.lessons, self.volume, self.lesson_history = {}, 0, []
        for trial in self.trials:  # there may be fewer brackets now than when these began
            trial.bracket = min(trial.bracket, len(event.ladders) - 1)
        if self.parts:
            self.parts.stages = {stage.level: stage for stage in event.stages}
            self.parts.resources = sorted({stage.resource for stage in event.stages})

    def _rescaled(self, event: events.Rescaled) -> None:
        parts = self.parts
        if parts is None or len(event.scales) != len(parts.scales):
            raise ValueError("there must be one scale for each task")
        parts.scales, parts.scores_in_scales = event.scales, parts.scores_noted
        for run in self.runs:
            if run.parts is not None and run.resources:
                parts.rescore(run)
        self.judgments = [replace(self.runs[j.trial].judgments[j.rung], verdict=j.verdict) for j in self.judgments]
        self.observations.rescore(lambda trial, rung: self.runs[trial].judgments[rung].score)

    def _learned(self, event: events.Learned) -> None:
        rungs = {(ladder.group, level) for ladder in self.ladders for level in ladder.rungs}
        lessons = {(lesson.group, lesson.level): lesson for lesson in event.lessons}
        for lesson in event.lessons:
            if (
                (lesson.group, lesson.level) not in rungs
                or not -1 <= lesson.agreement <= 1 < (lesson.eta or 2)
                or lesson.spare_places < 0
            ):
                raise ValueError(f"{lesson} fits no rung")
        self.lessons, self.volume = lessons, event.volume
        self.lesson_history.append((len(self.judgments), event.lessons))

    # Jobs

    def _trial_started(self, event: events.TrialStarted) -> Sequence[Run]:
        if event.bracket >= len(self.ladders):
            raise ValueError(f"there is no bracket {event.bracket}")
        run = Run(event.run, event.run, event.config, event.seed, Phase.SEARCH, self.ledger.used)
        run.bracket, run.round = event.bracket, event.round
        self._add(run, event.time)
        self.trials.append(run)
        self.statuses[RUNNING] += 1
        return (run,)

    def _run_started(self, event: events.RunStarted) -> Sequence[Run]:
        retraining, config = self._retraining(), self.runs[event.trial].config
        if event.baseline is None:
            siblings = {Phase.RETRAIN: retraining.runs, Phase.TEST: retraining.tests}[event.phase][event.trial]
        else:
            config, siblings = (
                self.codec.decode(retraining.baselines[event.baseline]),
                retraining.baseline_runs[event.baseline],
            )
        run = Run(event.run, event.trial, config, event.seed, event.phase, self.ledger.used)
        self._add(run, event.time)
        siblings.append(run)
        if event.baseline is None:
            self.further_runs.setdefault(run.trial, []).append(run)
        return (run,)

    def _part_started(self, event: events.PartStarted) -> Sequence[Run]:
        whole, tasks = self.open_wholes[event.whole], self.across.names
        assert whole.parts is not None
        task = tasks[len(whole.parts) % len(tasks)]
        part = Run(event.run, whole.trial, whole.config, event.seed, whole.phase, self.ledger.used, task, whole.id)
        self._add(part, event.time)
        whole.parts.append(part)
        return (part,)

    def _add(self, run: Run, time: float) -> None:
        if run.id != len(self.runs):
            raise ValueError(f"run {len(self.runs)} must come next")
        self.runs.append(run)
        run.used_after = run.used_before
        if self.parts and run.whole is None:
            run.parts, self.open_wholes[run.id] = [], run
        else:
            self.ledger.take_worker(run, time)

    def _resumed(self, event: events.Resumed) -> Sequence[Run]:
        run, ledger = self.runs[event.run], self.ledger
        self._judge(run, event.judgments)
        self._set_status(run, RUNNING)
        self.interrupted.pop(run.id, None)
        if run.parts is None:
            ledger.take_worker(run, event.time)
            repeated = run.resource - number("start", event.start)
            ledger.used += repeated
            run.repeated += repeated
            ledger.settled[run.phase] += repeated
        else:
            self.open_wholes[run.id] = run
        return (run,)

    def _delayed(self, event: events.Delayed) -> None:
        run = self.ledger.on_worker[event.run]
        run.clock = self.ledger.time = event.time
        run.times = (*run.times[:-1], event.time)

    def _interrupted(self, event: events.Interrupted) -> None:
        run = self.interrupted[event.run] = self.ledger.on_worker[event.run]
        self.ledger.time = event.time
        self.ledger.leave_worker(run)
        if event.crashed:
            self.crashed.add(run.id)

    # Reports and decisions

    def _reported(self, event: events.Reported) -> Sequence[Run] | None:
        ledger, resource, value = self.ledger, event.resource, event.value
        run = ledger.on_worker[event.run]
        step = resource - run.resource
        if step < 0 or resource > _LARGEST:
            raise ValueError(f"resource {resource} of run {run.id} does not follow {run.resource}")
        if step or not run.values:
            run.resources.append(resource)
            run.durations.append(event.seconds)
        else:
            run.values.pop()
            run.samples.pop(len(run.values), None)
            run.durations[-1] += event.seconds
        if type(value) is list:
            run.samples[len(run.values)] = array("d", value)
            value = mean(value)
        run.values.append(value)
        if event.metrics:
            run.metrics[resource] = run.metrics.get(resource, {}) | event.metrics
            if self.bounds:
                self.bounds.note(run, event.metrics, reached(resource, self.definition.max_resource))
        run.resource = resource
        run.clock = ledger.time = event.time
        ledger.used += step
        if step > ledger.longest_step:
            ledger.longest_step = step
        return self._settle(event.outcome) if event.outcome else None

    def _decided(self, event: events.Decided) -> Sequence[Run]:
        self.ledger.time = event.time
        return [run for outcome in event.outcomes for run in self._settle(outcome)]

    def _settle(self, outcome: events.Outcome) -> list[Run]:
        run, status = self.runs[outcome.run], outcome.status
        if (status is FAILED) != bool(outcome.failure) or (outcome.score is None) != (outcome.key is None):
            raise ValueError("a failed run has a failure, and a score has a key")
        if outcome.trained_to > run.resource:
            if self.parts and run.parts is not None:
                self.parts.note_stage(run, outcome.trained_to, number("score", outcome.score), self.ledger.used)
            else:
                self.ledger.used += number("trained_to", outcome.trained_to) - run.resource
            run.resource = outcome.trained_to
        self._judge(run, outcome.judgments)
        self._set_status(run, status)
        run.score, run.key, run.failure = outcome.score, outcome.key, outcome.failure
        if status is not RUNNING:
            self.ledger.leave_worker(run)
            self.interrupted.pop(run.id, None)
            if status is not FAILED:  # one that is keeps its `start`, in case the failure is excused
                run.start = outcome.start
            elif run.is_trial:
                self.observations.unread.append(Observation(run.id, run.resource, None))
            if self.retraining and run.phase is Phase.RETRAIN and run.whole is None:
                self.retraining.note_end(run, self.runs[run.trial], self.trials)
        if self.parts is None:
            return [run]
        if status is not RUNNING:
            self.open_wholes.pop(run.id, None)
        following = [outcome.whole] if outcome.whole else consequences(run, self.runs)
        return [run, *(relative for outcome in following for relative in self._settle(outcome))]

    def _judge(self, run: Run, judgments: Iterable[Judgment]) -> None:
        for judgment in judgments:
            if judgment.trial != run.id or (run.id != run.trial and run.whole is None):
                raise ValueError(f"run {run.id} can't have a judgment of trial {judgment.trial}")
            if run.whole is None:
                if judgment.rung not in run.judgments:
                    self.observations.unread.append(judgment)
                self.judgments.append(judgment)
            elif self.parts:
                self.parts.scores_noted += 1
            run.judgments[judgment.rung] = judgment

    def _set_status(self, run: Run, status: Status) -> None:
        """The one place where a status changes."""
        before = run.status
        if status not in TRANSITIONS[before]:
            raise ValueError(f"run {run.id} is {before}, and can't become {status}")
        if status is before:
            return
        if run.parts is None and RUNNING in (before, status):
            self.ledger.settled[run.phase] += run.resource if before is RUNNING else -run.resource
        if run.id == run.trial:
            self.statuses[before] -= 1
            self.statuses[status] += 1
        run.status, run.failure = status, None

    # Faults that are not the configuration's

    def _excused(self, event: events.Excused) -> None:
        self.excused.update(self.runs[run].id for run in event.runs)

    def _misused(self, event: events.Misused) -> None:
        self.misuse = replace(event, run=self.runs[event.run].id)

    def _retried(self, event: events.Retried) -> Sequence[Run]:
        ids = set(event.runs)
        self.excused -= ids
        for run in map(self.runs.__getitem__, event.runs):
            if run.phase is not Phase.SEARCH and run.failure:
                self._drop_from_retraining(run)
            else:
                self._run_again(run, event.afresh)
        self.observations.forget(ids, scores_too=event.afresh)
        if event.afresh:
            kept_before = [0, *accumulate(judgment.trial not in ids for judgment in self.judgments)]
            self.lesson_history = [(kept_before[place], lessons) for place, lessons in self.lesson_history]
            self.volume = 0  # so that the search learns anew from what is left
            self.judgments = [judgment for judgment in self.judgments if judgment.trial not in ids]
        return self.runs_among(event.runs)

    def _run_again(self, run: Run, afresh: bool) -> None:
        self._set_status(run, RUNNING)
        self.interrupted[run.id], run.retried = run, True
        self.open_wholes.pop(run.id, None)
        if run.parts is None:
            reported = 0 if afresh or not run.resources else run.resources[-1]
            self.ledger.used -= run.resource - reported
            run.resource = reported
        elif afresh:
            self._refund(run.parts)
            run.parts = []
        for part in run.parts or ():
            if part.failure:
                self._run_again(part, afresh=False)
        if afresh:
            run.clear_reports()

    def _refund(self, runs: Iterable[Run]) -> None:
        for run in runs:
            if run.status in (RUNNING, PAUSED):
                self._set_status(run, STOPPED)
                self.interrupted.pop(run.id, None)
                self.ledger.leave_worker(run)
            self.ledger.used -= run.resource + run.repeated
            self.ledger.settled[run.phase] -= run.resource + run.repeated

    def _drop_from_retraining(self, run: Run) -> None:
        retraining = self._retraining()
        next((runs for runs in retraining.all_lists() if run in runs), []).remove(run)
        self._refund([run] if run.parts is None else run.parts)
        if run.phase is Phase.RETRAIN:
            retraining.ranking = None

    # Retraining

    def _shortlisted(self, event: events.Shortlisted) -> None:
        if any(not self.runs[trial].is_trial for trial in event.trials):
            raise ValueError("finalists must be trials of the search")
        retraining = self.retraining or self.earlier_retraining
        if event.fresh or retraining is None:
            confirms = bool(retraining and retraining.was_called_off)
            retraining = Retraining(len(self.runs) - len(self.trials), self.ledger.limits, confirms)
        self.shortlisted.update(event.trials)
        retraining.take_request(event, self.ledger.limits)
        self.retraining, self.earlier_retraining = retraining, None
        if self.ledger.limits_in_force is self.ledger.limits:
            retraining.inputs = self.inputs
        else:  # `Result.retrain`
            self.inputs = retraining.inputs = dict(retraining.inputs)

    def _ranked(self, event: events.Ranked) -> None:
        retraining = self._retraining()
        places = {trial: place for place, trial in enumerate(event.trials)}
        retraining.ranking = sorted(retraining.runs, key=places.__getitem__)

    def _reopened(self, event: events.Reopened) -> None:
        if self.retraining:
            self.earlier_retraining, self.retraining = self.retraining, None
            if self.earlier_retraining.ranking or self.earlier_retraining.was_called_off:
                self.earlier_winner = (self.earlier_retraining.ranking or self.earlier_retraining.entrants)[0]
        self.ledger.used_at_reopening, self.ledger.time_at_reopening = self.ledger.used, self.ledger.time

    def _retraining(self) -> Retraining:
        if self.retraining is None:
            raise ValueError("no retraining has begun")
        return self.retraining

    _HANDLERS: ClassVar[dict[type, Callable[["SearchState", Any], Sequence[Run] | None]]] = {
        events.Defined: _defined,
        events.Redefined: _redefined,
        events.Opened: _opened,
        events.Steered: _steered,
        events.WoundDown: _wound_down,
        events.Read: _read,
        events.LaddersSet: _ladders_set,
        events.Learned: _learned,
        events.Rescaled: _rescaled,
        events.PartStarted: _part_started,
        events.TrialStarted: _trial_started,
        events.RunStarted: _run_started,
        events.Resumed: _resumed,
        events.Delayed: _delayed,
        events.Interrupted: _interrupted,
        events.Reported: _reported,
        events.Decided: _decided,
        events.Excused: _excused,
        events.Misused: _misused,
        events.Retried: _retried,
        events.Shortlisted: _shortlisted,
        events.Ranked: _ranked,
        events.Reopened: _reopened,
    }
