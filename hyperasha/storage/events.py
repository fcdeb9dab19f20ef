"""Everything that can happen in a search. Each event is one line of the journal, as docs/run-folder.md describes.

Events hold decisions, not only their inputs, so that loading decides nothing. `time` is seconds of searching,
summed over all calls.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from brackets import Judgment, Status
from brackets.across import Scale, Stage
from brackets.ladder import Ladder, Resource
from brackets.lessons import Lesson
from brackets.race import Race
from hyperasha.records import Failure, Limits, Phase

FORMAT = 2

Index = Annotated[int, Meta(ge=0)]
#: The digests of the user's code: for each subject, such as "objective", those of its parts.
Code = dict[str, dict[str, str]]


class _Event(Struct, tag_field="event", omit_defaults=True):
    pass


class Outcome(Struct, omit_defaults=True, gc=False):
    """Where a decision leaves a run."""

    run: Index
    status: Status
    score: float | None = None
    key: float | None = None  # what the run is ranked by; lower is better
    judgments: tuple[Judgment, ...] = ()
    start: Resource = 0  # if paused: where it saved itself, or 0 if it can't
    failure: Failure | None = None
    trained_to: Resource = 0  # of a whole, or of a report without a usable value
    whole: "Outcome | None" = None  # where it leaves the whole of which this run is a part


class Defined(_Event, tag="search"):
    """The first event: what is searched. `space` and `score` are in the form that `Codec` gives."""

    format: int
    seed: Index
    mode: Literal["min", "max"]
    max_resource: Resource
    space: dict[str, Any]
    constraint: bool
    schedule: dict[str, Any]
    score: dict[str, Any]
    across: dict[str, Any] | None = None
    require: dict[str, tuple[float | None, float | None]] = {}


class Redefined(_Event, tag="redefine"):
    """A resume has changed the definition, in a way that keeps all trials valid."""

    space: dict[str, Any]
    schedule: dict[str, Any]
    score: dict[str, Any]
    require: dict[str, tuple[float | None, float | None]] = {}


class Opened(_Event, tag="session"):
    """A call began. The models of `leaders`, the shortlist of the call before, are kept for good."""

    limits: Limits
    date: str
    time: float
    code: Code = {}
    leaders: tuple[Index, ...] = ()
    only_retrains: bool = False  # it is `Result.retrain`, to which the limits don't apply


class Read(_Event, tag="inputs"):
    """The digests of files and folders that the objective reads. An empty one says that the path is an output."""

    digests: dict[str, str]


class LaddersSet(_Event, tag="brackets"):
    """The rungs. They are `settled` by the first real report, and provisional until then."""

    ladders: Annotated[list[Ladder], Meta(min_length=1)]
    first_report: Resource = 0
    resumable: bool = False
    settled: bool = False
    stages: list[Stage] = []  # under `across`: what each rung asks for


class Rescaled(_Event, tag="scales"):
    """Each task's scale from now on. All scores of wholes are worked out again."""

    scales: list[Scale | None]


class Learned(_Event, tag="lessons"):
    """How to read each rung from now on. `volume` measures the judgments so far, and says when to learn again."""

    volume: Index
    lessons: list[Lesson]


class TrialStarted(_Event, tag="trial"):
    """A new configuration began its first run, whose id is also the trial's."""

    run: Index
    seed: Index
    bracket: Index
    time: float
    config: dict[str, Any]
    round: Index = 0


class RunStarted(_Event, tag="run"):
    """A further run of a trial's configuration began."""

    run: Index
    trial: Index
    phase: Phase
    seed: Index
    time: float
    baseline: str | None = None  # the name of the configuration that it trains in place of the trial's


class PartStarted(_Event, tag="part"):
    """The next part of a whole began. Parts take the tasks in turn."""

    run: Index
    whole: Index
    seed: Index
    time: float


class Reported(_Event, tag="report", gc=False):
    """A report, with its outcome if it was judged. One at the resource of the run's latest report replaces that."""

    run: Index
    resource: Resource
    value: float | list[float]
    seconds: float  # on a worker, since the run's report before or the start of its job
    time: float
    metrics: dict[str, Any] | None = None
    outcome: Outcome | None = None


class Decided(_Event, tag="decisions"):
    """Outcomes outside a report: a barrier, a failure, an objective's return, paused trials that are given up."""

    outcomes: list[Outcome]
    time: float


class Resumed(_Event, tag="resume"):
    """A run went to a worker again. The stretch from `start` to its latest report is trained afresh, and paid again."""

    run: Index
    start: Resource
    time: float
    judgments: tuple[Judgment, ...] = ()


class Delayed(_Event, tag="delay"):
    """A run's job began only now, since its worker had to start first."""

    run: Index
    time: float


class Interrupted(_Event, tag="interrupt"):
    """A run left its worker undecided, and will be given out again."""

    run: Index
    crashed: bool
    time: float


class Excused(_Event, tag="excuse"):
    """The failures of these runs say nothing about their configurations, so a later call runs them again."""

    runs: list[Index]


class Misused(_Event, tag="misuse"):
    """A run's objective broke the trial's contract. With `spoilt`, what it reported can't be trusted."""

    run: Index
    spoilt: bool


class Retried(_Event, tag="retry"):
    """These runs are to run again. With `afresh` their reports and judgments are void, and their resource is free.

    A retraining or test run that failed is left out instead, and a new run takes its seed.
    """

    runs: list[Index]
    afresh: bool


class Shortlisted(_Event, tag="finalists"):
    """A retraining began or was extended. Unless it is `fresh`, it keeps the runs of the one before."""

    trials: Annotated[list[Index], Meta(min_length=1)]
    race: Race
    test_seeds: Index
    fresh: bool
    objective: dict[str, str] = {}
    listed_seeds: tuple[Index, ...] = ()  # the test seeds, if the user chose them
    baselines: dict[str, dict[str, Any]] = {}  # in the form that `Codec` gives
    pooled: bool = True  # all its runs give the spread. In format 1 they can't, as test runs had a score of their own.


class Ranked(_Event, tag="ranking"):
    """The race is over: all finalists, best first."""

    trials: list[Index]


class Steered(_Event, tag="request"):
    """A request from outside: to try `config`, in the form that `Codec` gives; to stop `trial`; or to wind down."""

    name: str = ""
    config: dict[str, Any] | None = None
    trial: Index | None = None
    refusal: str = ""


class WoundDown(_Event, tag="wind-down"):
    """The search starts nothing new until a limit is raised."""

    reason: str  # "target", "patience" or "request"


class Reopened(_Event, tag="reopen"):
    """The search goes on, and will need another retraining."""


Event = (
    Defined
    | Redefined
    | Opened
    | Read
    | LaddersSet
    | Learned
    | Rescaled
    | TrialStarted
    | RunStarted
    | PartStarted
    | Reported
    | Decided
    | Resumed
    | Delayed
    | Interrupted
    | Excused
    | Misused
    | Retried
    | Shortlisted
    | Ranked
    | Steered
    | WoundDown
    | Reopened
)
