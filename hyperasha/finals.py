"""The retraining phase: the shortlist on shared seeds, then the winner on test seeds."""

from brackets import Status
from brackets.race import Losses, ranking
from hyperasha.history import Entry, Finals, History
from hyperasha.records import Phase
from hyperasha.seeds import Seeds


def finalists(history: History, top: int) -> list[int]:
    """The best `top` trials. The winner of an earlier retraining always defends its title."""
    ids = [entry.id for entry in history.ranked(history.trials)[:top]]
    holder = history.finals.ranking[0] if history.finals and history.finals.ranking else history.titleholder
    return ids if holder is None or holder in ids else [*ids[: top - 1], holder]


def losses(finals: Finals, sign: int) -> list[Losses]:
    """Each finalist's results on the shared seeds, up to its first run that has not ended."""
    table: list[Losses] = []
    for runs in finals.runs.values():
        ended = next((i for i, run in enumerate(runs) if run.status is Status.RUNNING), len(runs))
        table.append([None if run.score is None else sign * run.score for run in runs[:ended]])
    return table


def next_run(history: History, finals: Finals, time: float) -> Entry | None:
    """Start the next retraining or test run, if one can start now."""
    if finals.ranking is None:
        table, ids = losses(finals, history.sign), list(finals.runs)
        wanted = finals.race.wanted(table)
        # Seed by seed, so that an interrupted retraining still compares like with like.
        short = [trial for trial, count in zip(ids, wanted, strict=True) if len(finals.runs[trial]) < count]
        if short:
            trial = min(short, key=lambda trial: len(finals.runs[trial]))
            return _start(history, finals, trial, Phase.RETRAIN, len(finals.runs[trial]), time)
        if any(len(own) < count for own, count in zip(table, wanted, strict=True)):
            return None
        history.rank_finals([ids[i] for i in ranking(table)])
    if finals.ranking and len(finals.tests) < finals.test_seeds:
        return _start(history, finals, finals.ranking[0], Phase.TEST, len(finals.tests), time)
    return None


def _start(history: History, finals: Finals, trial: int, phase: Phase, index: int, time: float) -> Entry:
    seed = Seeds(history.header["seed"]).get(phase, finals.first_seed + index)
    return history.add(history.entries[trial].config, seed, 0, time, phase, trial)
