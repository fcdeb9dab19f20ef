import enum
import functools
import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hyperasha as ha
from hyperasha.storage.codec import Codec
from tests.support.searches import make, play

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(["$tuple", Path("a/b")])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(SCALARS, inner)
)


class Colour(enum.StrEnum):
    RED = "red"


def objects():
    """New ones at each call, as in a new process."""
    functions = [lambda: 1, lambda: 2, functools.partial(max, 1), math.tanh, dict]
    return [*functions, object(), object(), Colour.RED, b"\xff", 2j, frozenset("ab"), np.ones(3), {"deep": [int]}]


@settings(derandomize=True, deadline=None, database=None)
@given(VALUES)
def test_plain_data_comes_back_from_strict_json_with_its_types(value):
    assert repr(Codec().decode(json.loads(json.dumps(Codec().encode(value), allow_nan=False)))) == repr(value)


def test_awkward_values_are_the_same_live_loaded_and_resumed(tmp_path):
    options = [1, True, 1.0, None, "", "\ud800\n", math.nan, -math.inf, 2**80, (1, (2,)), [], {"$float": 1}, {1: 2}]
    settings = {"space": {"$object": [*options, np.float32(0.1), Path("p")]}, "directory": tmp_path}
    with make(**settings) as tuner:
        live = repr([job.config for job in iter(tuner.ask, None)])
    assert repr([trial.config for trial in ha.load(tmp_path).trials]) == live
    with make(**settings) as tuner:
        assert repr([job.config for job in iter(tuner.ask, None)]) == live


@pytest.mark.parametrize("source", ["space", "configs"])
def test_a_resumed_search_gets_its_own_objects_back(source, tmp_path):
    for _ in range(2):
        options = objects()
        given = (
            {"space": {"o": options}} if source == "space" else {"space": {}, "configs": [{"o": o} for o in options]}
        )
        with make(**given, sampler="grid", directory=tmp_path) as tuner:
            values = [job.config["o"] for job in iter(tuner.ask, None)]
        assert list(map(id, values[:-1])) == list(map(id, options[:-1]))
        assert values[-1] == options[-1]


def test_loading_shows_an_object_by_name_and_gives_it_back_only_with_the_space(tmp_path):
    space = {"kind": [Colour], "x": [1]}
    with make(space, directory=tmp_path) as tuner:
        play(tuner)
    assert "kind=Colour" in str(ha.load(tmp_path))
    assert ha.load(tmp_path).best.config["kind"] is not Colour
    assert ha.load(tmp_path, space=space).best.config["kind"] is Colour
