import csv
import io
import json
import math
import sys

import pytest

import hyperasha as ha
from hyperasha.analysis import export

TEXTS = ["=1+1", "+x", "-x", "@x", " =x", "\t1", 'a,"b"\nc']


@pytest.fixture(scope="module")
def result():
    configs = [{"text": text, "y": -i / 3} for i, text in enumerate(TEXTS)] + [{"id": (1, 2), "clip": math.inf}]
    tuner = ha.Tuner(
        {},
        mode="min",
        max_resource=2,
        n_trials=len(configs),
        configs=configs,
        schedule=ha.Schedule(brackets=[2]),
        retrain=ha.Retrain(top=2, seeds=2, test_seeds=1),
    )
    while job := tuner.ask():
        if "y" in job.config:
            tuner.tell(job, 1, [1.0, 3.0], metrics={"acc": 0.1})
            tuner.tell(job, 2, job.config["y"], metrics={"acc": 0.9})
        else:
            tuner.fail(job, "error", "=cmd()")
    return tuner.result()


def rows(result, table):
    return list(csv.DictReader(io.StringIO(export.to_csv(result, table), newline="")))


def test_csv_has_the_winner_first_with_exact_numbers_and_no_formula(result):
    *scored, failed = rows(result, "trials")
    assert [row["config.text"] for row in reversed(scored)] == [*("'" + text for text in TEXTS[:-1]), TEXTS[-1]]
    assert [float(row["config.y"]) for row in scored] == [-i / 3 for i in reversed(range(7))]
    assert (scored[0]["id"], scored[0]["rank"], scored[0]["metric.acc"]) == (str(result.best.id), "1", "0.9")
    assert (failed["rank"], failed["score"], failed["message"], failed["config.id"]) == ("", "", "'=cmd()", "[1, 2]")


def test_the_other_tables_hold_every_report_run_and_rung(result):
    assert len(rows(result, "reports")) == 2 * (7 + 5)
    assert sorted(row["phase"] for row in rows(result, "retraining")) == ["retrain"] * 4 + ["test"]
    assert [row["records"] for row in rows(result, "rungs")] == ["7"]


def test_json_is_standard_and_keeps_values_as_they_are(result):
    data = json.loads(export.to_json(result), parse_constant=pytest.fail)
    assert [trial["config"].get("text") for trial in data["trials"]] == [*TEXTS, None]
    assert data["trials"][-1]["config"]["clip"] == math.inf
    assert data["trials"][0]["samples"] == [[1, [1, 3]]]
    assert data["estimate"] == {"mean": -2, "low": None, "high": None, "seeds": 1} | {
        "statistic": "mean",
        "more_seeds": 1,
        "collapsed": 0,
    }


def test_a_search_without_trials_still_has_its_columns():
    empty = ha.Tuner({"x": [1]}, mode="min", max_resource=1).result()
    assert export.to_csv(empty, "reports") == "id,phase,resource,value\r\n"
    assert json.loads(export.to_json(empty))["best"] is None


def test_pandas_gets_the_values_unescaped(result):
    pytest.importorskip("pandas")
    frame = result.to_pandas()
    assert list(frame["config.text"][:7]) == TEXTS[::-1]
    assert frame["score"].dtype == float
    with pytest.raises(ValueError, match="did you mean 'reports'"):
        result.to_pandas("report")


def test_missing_pandas_names_the_extra(result, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match=r"\[pandas\]"):
        result.to_pandas()
