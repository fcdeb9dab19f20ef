"""The deciding core of hyperasha: fed reports, it returns decisions.

Nothing here touches a clock, a file, a process or global random state. Users import `hyperasha`.
"""

from brackets.across import Across
from brackets.race import Retrain
from brackets.schedule import Bracket, Schedule
from brackets.scores import AUC, Best, Last, MeanStd, SmoothedMedian, TailMean
from brackets.stop import Stop
from brackets.trials import Decision, Judgment, Status, Verdict

__all__ = [
    "AUC",
    "Across",
    "Best",
    "Bracket",
    "Decision",
    "Judgment",
    "Last",
    "MeanStd",
    "Retrain",
    "Schedule",
    "SmoothedMedian",
    "Status",
    "Stop",
    "TailMean",
    "Verdict",
]
