import json
import threading
import zlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import hyperasha as ha
from hyperasha.storage import journal, paths
from hyperasha.storage.codec import Codec
from hyperasha.storage.events import Ranked

fuzz = settings(
    max_examples=150, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)


def tuner(folder):
    options = {"n_trials": 8, "sampler": "random", "seed": 0, "retrain": ha.Retrain(2, 2, 2)}
    return ha.Tuner({"x": ha.Float(0, 1)}, mode="min", max_resource=9, directory=folder, **options)


def finish(folder):
    with tuner(folder) as search:
        while job := search.ask():
            if job.trial == 2:
                search.fail(job, "error", "boom")
            for step in range(int(job.start) + 1, 10):
                value = [job.config["x"], 1 / step]
                decision = search.tell(job, step, value, resumable=True, metrics={"step": step})
                if decision is not ha.Decision.CONTINUE:
                    break
        return search.result()


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    finish(folder)
    return (folder / paths.JOURNAL).read_bytes().splitlines(keepends=True)


def events(folder):
    found = []
    journal.read(folder, Codec(), found.append)
    return found


def loads_or_says_why(folder, data):
    (folder / paths.JOURNAL).write_bytes(data)
    try:
        result = ha.load(folder)
        assert "Trials:" in str(result)
        assert result.shortlist(1) in ([], [result.best])
        assert {row.bracket for row in result.rungs()} == set(range(len(result.ladders)))
    except ha.JournalError as error:
        assert str(folder) in str(error)


@settings(fuzz, max_examples=25)
@given(st.data())
def test_a_journal_cut_anywhere_keeps_its_whole_lines_and_the_search_finishes(tmp_path, lines, data):
    whole = data.draw(st.integers(0, len(lines) - 1))
    torn = lines[whole][: data.draw(st.integers(0, len(lines[whole]) - 2))]
    torn += data.draw(st.sampled_from([b"", b"\0" * 100]))  # zeros are what a power cut can leave
    (tmp_path / paths.JOURNAL).write_bytes(b"".join(lines[:whole]) + torn)
    assert len(events(tmp_path)) == whole
    result = finish(tmp_path)
    assert (len(result.trials), result.estimate.seeds) == (8, 2)
    assert (tmp_path / paths.JOURNAL).read_bytes().startswith(b"".join(lines[:whole]))
    assert ha.load(tmp_path).trials == result.trials


def test_damage_in_the_middle_is_named_by_its_line_and_nothing_is_overwritten(tmp_path, lines):
    damaged = b"".join([*lines[:19], lines[19].replace(b"0", b"1", 1), *lines[20:]])
    (tmp_path / paths.JOURNAL).write_bytes(damaged)
    for open_it in ha.load, tuner:
        with pytest.raises(ha.JournalError, match="line 20"):
            open_it(tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [damaged]


def test_blank_lines_and_windows_line_endings_are_read_and_counted(tmp_path, lines):
    writer = journal.Journal(tmp_path, Codec())
    (path := tmp_path / paths.JOURNAL).write_bytes(lines[0])
    for n in range(100):
        writer.write(Ranked([n]))
    writer.close()
    path.write_bytes(path.read_bytes().replace(b"\n", b"\n\n", 1).replace(b"\n", b"\r\n"))
    assert [event.trials for event in events(tmp_path)[1:]] == [[n] for n in range(100)]
    path.write_bytes(path.read_bytes().replace(b"[90]", b"[91]"))
    with pytest.raises(ha.JournalError, match="line 93"):
        events(tmp_path)


@fuzz
@given(st.data())
def test_any_bytes_give_a_result_or_a_clear_error(tmp_path, lines, data):
    text = b"".join(lines)
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.integers(start, len(text)))
    loads_or_says_why(tmp_path, text[:start] + data.draw(st.binary()) + text[end:])


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@settings(fuzz, max_examples=400)
@given(st.data())
def test_nonsense_with_a_right_checksum_gives_a_result_or_a_clear_error(tmp_path, lines, data):
    changed = list(lines)
    at = data.draw(st.integers(0, len(lines) - 1))
    event = inner = json.loads(lines[at])
    del event["crc"]
    while True:
        key = data.draw(st.sampled_from(list(inner) if isinstance(inner, dict) else range(len(inner))))
        if not (isinstance(inner[key], dict | list) and inner[key] and data.draw(st.booleans())):
            break
        inner = inner[key]
    inner[key] = data.draw(json_values)
    body = json.dumps(event).encode()[:-1]
    changed[at] = body + b',"crc":"%08x"}\n' % zlib.crc32(body)
    loads_or_says_why(tmp_path, b"".join(changed))


@fuzz
@given(st.data())
def test_a_line_out_of_place_gives_a_result_or_a_clear_error(tmp_path, lines, data):
    changed, places = list(lines), st.integers(0, len(lines) - 1)
    changed[data.draw(places)] = data.draw(st.sampled_from([b"", *lines]))
    loads_or_says_why(tmp_path, b"".join(changed))


def test_a_second_writer_is_refused_but_a_look_at_the_lock_refuses_nobody(tmp_path):
    with tuner(tmp_path):
        assert journal.in_use(tmp_path)
        with pytest.raises(ha.FolderInUse):
            tuner(tmp_path)
    assert not journal.in_use(tmp_path)
    with (tmp_path / paths.JOURNAL).open("rb") as looking:
        assert journal.lock(looking.fileno(), shared=True)
        threading.Timer(0.02, looking.close).start()
        tuner(tmp_path).close()
