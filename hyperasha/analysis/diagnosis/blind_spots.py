"""What the search could not see, so that the other checks' silence is not taken for approval."""

import math
from collections.abc import Iterator

from hyperasha.analysis.diagnosis.facts import FEWEST_LEADERS, Facts
from hyperasha.analysis.diagnosis.findings import Finding, Severity
from hyperasha.analysis.text import counted, number

FEWEST_TRIALS = 10
TRIALS_PER_PARAMETER = 3


def findings(facts: Facts) -> Iterator[Finding]:
    if facts.running:
        message = f"The search is unfinished, with {counted(facts.running, 'run')} in progress or interrupted."
        yield Finding("unfinished", Severity.INFO, message, {"running": facts.running})
    elif facts.ranked or not facts.result.failures:  # where all failed, more trials are no remedy
        yield from _few_trials(facts)
    yield from _only_survivors(facts)


def _few_trials(facts: Facts) -> Iterator[Finding]:
    trials, completed = len(facts.trials), len(facts.completed)
    described = facts.result.settings["space"].values()
    parameters = sum(parameter["kind"] != "choice" or len(parameter["options"]) > 1 for parameter in described)
    size = math.prod(len(axis.labels) or axis.grid or math.inf for axis in facts.axes)
    nothing_left_to_try = not parameters or (len(facts.axes) == parameters and trials >= size)
    enough = trials >= max(FEWEST_TRIALS, TRIALS_PER_PARAMETER * parameters) and completed >= FEWEST_LEADERS
    if enough or (completed and nothing_left_to_try):
        return
    yield Finding(
        "few_trials",
        # Even a linear fit needs more points than parameters.
        Severity.WARNING if 0 < trials <= parameters else Severity.INFO,
        f"With {counted(trials, 'trial')} over {counted(parameters, 'parameter')}, and {completed:,} completed, "
        "the search can't tell whether its ranges, its schedule or its winner are good.",
        {"trials": trials, "completed": completed, "parameters": parameters},
        facts.binding_limit,
        f"Raise {facts.binding_limit}.",
    )


def _only_survivors(facts: Facts) -> Iterator[Finding]:
    if not facts.completed or not facts.halted or not facts.saw_only_survivors:
        return
    patient, end = len(facts.patient), facts.result.max_resource
    graces = [ladder.rungs[0] for ladder in facts.result.ladders]
    seen = f"Every trial was judged by resource {number(max(graces))} of {number(end)}"
    setting, advice = "brackets", "Add a bracket with a grace period near a third of max_resource, as the default has."
    if facts.is_patient(max(graces)):
        seen = f"Only {counted(patient, 'trial')} trained through a long grace period"
        setting, advice = facts.binding_limit, f"Raise {facts.binding_limit}."
    message = (
        f"{seen}, so the search saw only the survivors of its early rungs. It can't tell whether a trial that it "
        "stopped would have overtaken them."
    )
    evidence = {"longest_grace_period": max(graces), "patient_trials": patient}
    yield Finding("only_survivors", Severity.INFO, message, evidence, setting, advice)
