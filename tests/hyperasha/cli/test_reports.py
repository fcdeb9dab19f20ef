import math
import random

import pytest

from hyperasha import InvalidConfig
from hyperasha.execution.command.reports import Reader, Reporting

EPOCH = "epoch {resource}.*loss={value}"


def read(*chunks, **keys):
    reader = Reader(Reporting.checked(keys))
    for chunk in (*chunks, b""):
        reader.feed(0, chunk)
    return list(reader.readings)


def curve(*chunks, **keys):
    return [reading[:2] for reading in read(*chunks, **keys)]


@pytest.mark.parametrize(
    ("output", "keys", "expected"),
    [
        (b"hyperasha: resource=3 value=1e-3", {}, [(3, 0.001)]),
        (b"INFO:root:hyperasha: value=-.5 resource=1e3\r\n", {}, [(1000, -0.5)]),
        (b"hyperasha: resource=  1 value=  1.0D-03\n", {}, [(1, 0.001)]),
        (b"hyperasha: resource=1 value=[1, 2.5]\n", {}, [(1, [1, 2.5])]),
        (b"hyperasha: value=5\nhyperasha: value=4\n", {"resource_step": 10}, [(10, 5), (20, 4)]),
        (b"+ echo 'hyperasha: value=5'\nhyperasha: value=5\n", {}, [(1, 5)]),
        (b"hyperasha: run folder 'x'\n", {}, []),
        (b"\xff\xfe\x00 \x1b[1;32mepoch 2\x1b[0m loss=\x1b[31m0.5\x1b[0m\n", {"pattern": EPOCH}, [(2, 0.5)]),
        (b"epoch 0 loss=2\nepoch 1 loss=1.\n", {"pattern": EPOCH, "resource_offset": 1}, [(1, 2), (2, 1)]),
        (b"\repoch 1 10% loss=9\repoch 1 100% loss=3\n", {"pattern": EPOCH}, [(1, 3)]),
        (b"epoch 1 loss=9\x08\x08\x08epoch 1 loss=3\repoch 2 loss=2\r", {"pattern": EPOCH}, [(1, 3), (2, 2)]),
        (b"\rloss=9\rloss=3\n\rloss=8\rloss=2\n", {"pattern": "loss={value}"}, [(1, 3), (2, 2)]),
        (b"loss: 7\nEpoch 4/9\n - loss: 0.3\n", {"pattern": "Epoch {resource}/|loss: {value}"}, [(4, 0.3)]),
        (b"epoch 10,000 loss=3, lr=1\n", {"pattern": EPOCH}, [(10_000, 3)]),
        (b"1,250.5\n2,125\n", {"pattern": "^{resource},{value}"}, [(1, 250.5), (2, 125)]),
        (b"step 120 reward -1.5e-3\n", {"pattern": ".*{resource} reward.*{value}"}, [(120, -0.0015)]),
        (b"at 2: 0.5\n", {"pattern": r"at (?<resource>\d{1,3}): (?P<value>\S+)"}, [(2, 0.5)]),
        (b"epoch 1 loss=information\n", {"pattern": EPOCH}, []),
    ],
)
def test_reports_are_found_in_what_scripts_print(output, keys, expected):
    assert curve(output, **keys) == expected


@pytest.mark.parametrize("word", ["nan", "-nan", "NaN", "inf", "-Infinity", "None", "null", "NA", "1e999"])
def test_words_for_no_number_are_reported_as_non_finite(word):
    for reading in read(f"hyperasha: value={word}".encode()) + read(f"epoch 1 loss={word}".encode(), pattern=EPOCH):
        assert not math.isfinite(reading.value)
    assert len(read(f"epoch 1 loss={word}".encode(), pattern=EPOCH)) == 1


@pytest.mark.parametrize(
    ("output", "keys"),
    [
        (b"hyperasha: resource=1 value=", {}),
        (b"hyperasha: resource=1 value=0,25", {}),
        (b"hyperasha: resource=-1 value=1", {}),
        (b"hyperasha: value=1", {"resume": True}),
        (b"epoch 1 loss=0,25", {"pattern": EPOCH}),
        (b"epoch 1 loss=1,234.5", {"pattern": EPOCH}),
        (b"loss=abc", {"pattern": r"loss=(?P<value>\S+)"}),
    ],
)
def test_a_report_that_could_be_misread_is_an_error_that_quotes_it(output, keys):
    [error] = read(output, **keys)
    assert isinstance(error, ValueError)
    assert output.decode() in str(error)


def test_further_fields_are_metrics_and_a_line_can_reject_the_configuration():
    report, rejection = read(b"hyperasha: value=1 val/acc=0.5 phase=warm\nhyperasha: invalid too wide\n")
    assert report.metrics == {"val/acc": 0.5, "phase": "warm"}
    assert (type(rejection), str(rejection)) == (InvalidConfig, "too wide")


def test_where_output_is_cut_into_chunks_changes_nothing():
    rng = random.Random(0)
    values = [rng.uniform(-1, 1) * 10 ** rng.randint(-9, 9) for _ in range(30)]
    lines = (f"\repoch {i} █ loss=9\x1b[G\x1b[32mepoch {i} loss={v}\x1b[0m\r\n" for i, v in enumerate(values))
    output = "".join(lines).encode()
    for _ in range(50):
        cuts = [0, *sorted(rng.sample(range(1, len(output)), rng.randint(1, 900))), len(output)]
        chunks = [output[a:b] for a, b in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
        assert curve(*chunks, pattern=EPOCH) == list(enumerate(values))


def test_a_bar_on_stderr_does_not_break_a_line_on_stdout():
    reader = Reader(Reporting())
    for stream, data in (0, b"hyperasha: value=0.1"), (1, b"\r 50%"), (0, b"25\n"):
        reader.feed(stream, data)
    assert [reading.value for reading in reader.readings] == [0.125]


def test_a_report_is_found_at_the_end_of_an_endless_line():
    assert curve(*[b"." * 2**16] * 100, b"hyperasha: value=2\n") == [(1, 2)]
