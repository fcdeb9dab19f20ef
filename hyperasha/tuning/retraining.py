"""The retraining phase: the shortlist on shared seeds, then the winner on test seeds."""

from collections.abc import Callable

from brackets import Status
from brackets.race import Losses, ranking
from hyperasha.records import Phase
from hyperasha.state.entries import Entry, Finals
from hyperasha.state.history import History
from hyperasha.tuning.seeds import Seeds


def finalists(history: History, top: int) -> list[int]:
    """The best `top` trials. Where there is a contest, the winner of an earlier retraining defends its title."""
    ids = [entry.id for entry in history.ranked(history.trials, top)]
    holder = history.finals.ranking[0] if history.finals and history.finals.ranking else history.titleholder
    return ids if holder is None or holder in ids or top == 1 else [*ids[: top - 1], holder]


def losses(finals: Finals, sign: int) -> list[Losses]:
    """Each finalist's results on the shared seeds, up to its first run that has not ended."""
    table: list[Losses] = []
    for runs in finals.runs.values():
        ended = next((i for i, run in enumerate(runs) if run.status is Status.RUNNING), len(runs))
        table.append([None if run.score is None else sign * run.score for run in runs[:ended]])
    return table


def ranking_so_far(finals: Finals, sign: int) -> list[int]:
    """The finalists of an unfinished race, best first. Those still in it compare on the seeds that all have had."""
    table, ids = losses(finals, sign), list(finals.runs)
    wanted = finals.race.wanted(table)
    heat = max(wanted, default=0)
    shared = min((len(own) for own, count in zip(table, wanted, strict=True) if count == heat), default=0)
    order = ranking([own[:shared] if count == heat else own for own, count in zip(table, wanted, strict=True)])
    return [ids[i] for i in sorted(order, key=lambda i: wanted[i] < heat)]


def next_run(history: History, finals: Finals, time: float, affords: Callable[[Phase], bool]) -> Entry | None:
    """Start the next retraining or test run, if one can start now.

    `affords` says whether the limits have room for one more run. If not, the race ends early, so that the
    test seeds are saved.
    """
    if finals.ranking is None:
        if not (short := _short(finals)):  # a heat's size can't change before all its runs have started
            finals.heat = dict(zip(finals.runs, finals.race.wanted(losses(finals, history.sign)), strict=True))
            short = _short(finals)
        # Seed by seed, so that an interrupted retraining still compares like with like.
        if short and affords(Phase.RETRAIN):
            trial = min(short, key=lambda trial: len(finals.runs[trial]))
            return _start(history, finals, trial, Phase.RETRAIN, len(finals.runs[trial]), time)
        table, ids = losses(finals, history.sign), list(finals.runs)
        if any(len(own) < len(runs) for own, runs in zip(table, finals.runs.values(), strict=True)):
            return None
        history.rank_finals(finals, ranking_so_far(finals, history.sign) if short else [ids[i] for i in ranking(table)])
    if finals.ranking and len(finals.tests) < finals.test_seeds and affords(Phase.TEST):
        return _start(history, finals, finals.ranking[0], Phase.TEST, len(finals.tests), time)
    return None


def _short(finals: Finals) -> list[int]:
    """The finalists that have runs to start in this heat."""
    return [trial for trial, count in finals.heat.items() if len(finals.runs[trial]) < count]


def _start(history: History, finals: Finals, trial: int, phase: Phase, index: int, time: float) -> Entry:
    seed = Seeds(history.header["seed"]).get(phase, finals.first_seed + index)
    return history.add_final(finals, trial, seed, phase, time)
