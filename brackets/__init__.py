"""The deciding core of hyperasha: fed reports, it returns decisions.

Nothing here touches a clock, a file, a process or global random state. Users import `hyperasha`.
"""

from brackets.race import Retrain
from brackets.runs import Decision, Judgment, Status, Verdict
from brackets.schedule import Bracket, Schedule
from brackets.scores import Last, MeanStd, SmoothedMedian, TailMean

__all__ = [
    "Bracket",
    "Decision",
    "Judgment",
    "Last",
    "MeanStd",
    "Retrain",
    "Schedule",
    "SmoothedMedian",
    "Status",
    "TailMean",
    "Verdict",
]
