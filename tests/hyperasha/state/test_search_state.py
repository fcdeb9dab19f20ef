import json
import random
import shutil
import zlib
from pathlib import Path

import pytest

import hyperasha as ha
from tests.support.searches import essence, make, noisy, play, unreliable

FIXTURE = Path(__file__).parents[2] / "fixtures" / "format-1"
ODDITIES = [
    None,
    True,
    -1,
    0,
    1,
    3,
    10**400,
    1e308,
    -1e308,
    float("nan"),
    "",
    "paused",
    "failed",
    [],
    [0],
    {},
    {"$tuple": 1},
]


def sealed(event):
    body = json.dumps({key: value for key, value in event.items() if key != "crc"}).encode()[:-1]
    return body + b',"crc":"%08x"}\n' % zlib.crc32(body)


def fixture_events():
    return [json.loads(line) for line in (FIXTURE / "journal.jsonl").read_text().splitlines()]


def outcome(directory, journal):
    (directory / "journal.jsonl").write_bytes(journal)
    try:
        result = ha.load(directory)
    except ha.JournalError:
        return "error"
    assert "Trials:" in str(result)
    return "result"


def places(node):
    """Every (container, key) in an event."""
    for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
        yield node, key
        yield from places(node[key])


@pytest.mark.parametrize("promotion", ["auto", "stop", "sync"])
@pytest.mark.parametrize("steps", [range(28), range(4, 29, 4)], ids=["from zero", "straddling"])
def test_a_loaded_search_equals_the_live_one(promotion, steps, tmp_path):
    def episodes(job, step):
        value = unreliable(job, step)
        return [value, value + 1] if isinstance(value, float) and job.trial % 2 else value

    schedule = ha.Schedule(1, 2, promotion=promotion)
    with make(budget=900, schedule=schedule, retrain=ha.Retrain(), score=ha.MeanStd(), directory=tmp_path) as tuner:
        live = play(tuner, episodes, steps=steps, workers=4, resumable=True).result
    loaded = ha.load(tmp_path)
    assert essence(loaded) == essence(live)
    assert (str(loaded), loaded.judgments, loaded.settings) == (str(live), live.judgments, live.settings)
    assert [(r.spans, r.used_before, r.used_after) for r in loaded.runs] == [
        (r.spans, r.used_before, r.used_after) for r in live.runs
    ]


def test_a_running_search_can_be_loaded_after_every_report(tmp_path):
    with make(max_resource=9, budget=100, retrain=ha.Retrain(2, 1, 1), score=None, directory=tmp_path) as tuner:

        def watched(job, step):
            assert essence(ha.load(tmp_path)) == essence(tuner.result())
            return noisy(job, step)

        assert play(tuner, watched, workers=3, resumable=True).result.estimate


def test_metrics_are_loaded(tmp_path):
    metrics = {"accuracy": 0.5, "note": "warm", "shape": (1, 2), "gap": float("inf")}
    with make(directory=tmp_path) as tuner:
        tuner.tell(tuner.ask(), 1, 0.5, metrics=metrics)
    assert ha.load(tmp_path).trials[0].metrics == {1: metrics}


def test_the_run_folder_of_format_1_opens():
    result = ha.load(FIXTURE)
    assert result.best.config == {"x": 0.39615956242900063, "optimizer": "sgd", "momentum": 0.0, "shape": (8, 8)}
    assert (result.best.id, result.best.curve) == (3, [(1, 1.116), (2, 0.886), (3, 0.81), (4, 0.761)])
    statuses = ["paused", "paused", "failed", "completed", "completed", "failed", "paused", "paused"]
    assert [trial.status for trial in result.trials] == statuses
    assert (result.used, len(result.sessions), result.failures) == (40, 2, {"error": 1, "non_finite": 1})
    assert (list(result.trials[0].samples[1]), result.trials[0].metrics) == ([1.5, 2.0], {1: {"accuracy": 0.25}})
    assert [(f.id, round(f.mean, 3)) for f in result.finalists] == [(3, 0.729), (4, 1.092)]
    assert (result.estimate.mean, result.estimate.high) == pytest.approx((0.6085, 1.33275367))
    assert [(row.records, row.promoted) for row in result.rungs()] == [(3, 1), (1, 1), (1, 0), (3, 1), (1, 0)]


def test_the_run_folder_of_format_1_can_be_extended(tmp_path):
    momentum = ha.Choice([0.0, 0.9], when={"optimizer": "sgd"})
    space = {"x": ha.Float(0, 1), "optimizer": ["sgd", "adam"], "momentum": momentum, "shape": (8, 8)}
    schedule = ha.Schedule(None, 2, [1, 2], "round_robin", "auto", "first")
    settings = {"max_resource": 4, "schedule": schedule, "score": ha.SmoothedMedian(2), "seed": 7}
    with make(space, n_trials=12, directory=shutil.copytree(FIXTURE, tmp_path / "run"), **settings) as tuner:
        result = play(tuner, noisy, resumable=True).result
    assert (len(result.trials), result.trials[3]) == (12, ha.load(FIXTURE).best)


def test_a_folder_without_a_search_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="is not a run folder"):
        ha.load(tmp_path)
    assert outcome(tmp_path, b"") == "error"


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "journal.jsonl").write_bytes(sealed({"event": "search", "format": 3}))
    with pytest.raises(ha.JournalError, match=r"format 3.*upgrade"):
        ha.load(tmp_path)


def test_an_event_that_makes_no_sense_is_named_by_its_line(tmp_path):
    events = [*fixture_events()[:5], {"event": "report", "trial": 99, "resource": 1, "value": 1.0, "time": 0}]
    (tmp_path / "journal.jsonl").write_bytes(b"".join(map(sealed, events)))
    with pytest.raises(ha.JournalError, match="line 6"):
        ha.load(tmp_path)


def test_any_bytes_give_a_result_or_a_journal_error(tmp_path):
    rng, journal, outcomes = random.Random(0), (FIXTURE / "journal.jsonl").read_bytes(), set()
    for _ in range(150):
        start = rng.randrange(len(journal))
        end = rng.choice([start, start + 1, start + 300, len(journal)])
        outcomes.add(outcome(tmp_path, journal[:start] + rng.randbytes(rng.choice([0, 1, 50])) + journal[end:]))
    assert outcomes == {"result", "error"}


def test_changed_events_with_valid_checksums_give_a_result_or_a_journal_error(tmp_path, rounds=500):
    rng, outcomes, original = random.Random(0), set(), [sealed(event) for event in fixture_events()]
    by_kind = {}
    for index, event in enumerate(fixture_events()):
        by_kind.setdefault((event["event"], *event), []).append(index)
    for _ in range(rounds):
        lines, index = list(original), rng.choice(rng.choice(list(by_kind.values())))
        event, change = json.loads(lines[index]), rng.random()
        container, key = rng.choice(list(places(event)))
        if change < 0.7:
            container[key] = rng.choice(ODDITIES)
        elif change < 0.8:
            del container[key]
        lines[index] = sealed(event) if change < 0.9 else b""
        if 0.8 <= change < 0.95:
            lines.insert(rng.randrange(len(lines)), original[index])
        outcomes.add(outcome(tmp_path, b"".join(lines[: rng.choice([len(lines), rng.randint(index, len(lines))])])))
    assert outcomes == {"result", "error"}


def test_the_space_of_a_search_can_change_and_every_trial_is_kept(tmp_path):
    with make(n_trials=5, directory=tmp_path) as tuner:
        before = play(tuner).result
    first = json.loads((tmp_path / "journal.jsonl").read_text().splitlines()[0])
    first["space"]["x"]["high"] = 2.0
    with (tmp_path / "journal.jsonl").open("ab") as journal:
        journal.write(sealed({"event": "redefine"} | {key: first[key] for key in ("space", "schedule", "score")}))
    assert ha.load(tmp_path).trials == before.trials
    with make({"x": ha.Float(0, 2)}, n_trials=20, directory=tmp_path) as tuner:
        assert max(trial.config["x"] for trial in play(tuner).result.trials) > 1


def test_a_change_of_status_outside_the_table_is_named_by_its_line(tmp_path):
    with make(n_trials=1, directory=tmp_path) as tuner:
        play(tuner)
    with (tmp_path / "journal.jsonl").open("ab") as journal:
        journal.write(sealed({"event": "resume", "run": 0, "start": 0, "time": 1}))
    with pytest.raises(ha.JournalError, match="run 0 is completed, and can't become running"):
        ha.load(tmp_path)
