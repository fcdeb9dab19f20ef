"""What the search learned about its rungs, in plain words."""

from collections import defaultdict

from brackets.lessons import Lesson
from hyperasha.analysis.snapshot import Snapshot
from hyperasha.analysis.tasks import stages
from hyperasha.analysis.text import counted, listed, number

FEWEST_TRIALS = 4  # that went on from a rung, before anything is said about it
# What to call a rung, by the least agreement that earns it.
_VERDICTS = {0.65: "a good guide", 0.35: "a fair guide", 0: "a poor guide", -1: "misleading"}


def learned(result: Snapshot) -> list[str]:
    """A sentence on each rung of the most aggressive bracket, and one on where the resource went."""
    group = min(result.ladders, key=lambda ladder: ladder.rungs[0]).group if result.ladders else None
    lessons = sorted((one for one in result.lessons if one.group == group), key=lambda lesson: lesson.level)
    sentences = [_sentence(lesson) for lesson in lessons if lesson.trials >= FEWEST_TRIALS]
    used: dict[float, float] = defaultdict(float)
    for trial in result.trials:
        used[result.ladders[trial.bracket or 0].rungs[0]] += trial.resource
    if sentences and len(used) > 1 and result.settings["schedule"]["allocation"] == "adaptive":
        shares = (f"{used[grace] / sum(used.values()):.0%} to {number(grace)}" for grace in sorted(used))
        sentences.append(f"By grace period, the resource went {listed(shares)}.")
    return [*stages(result), *sentences]


def _sentence(lesson: Lesson) -> str:
    verdict = next(words for least, words in _VERDICTS.items() if lesson.agreement >= least)
    text = (
        f"The order at {number(lesson.level)} is {verdict}, judging by {counted(lesson.trials, 'trial')} that went on"
    )
    if lesson.eta:
        text += f". The best {1 / lesson.eta:.0%} pass there"
    if not 0.5 < lesson.weight < 2:
        text += f". A curve's trend counts for {'much' if lesson.weight > 1 else 'little'} there"
    return text + "."
