import pytest

from hyperasha.analysis.causes import MOST_CAUSES, causes
from tests.support.searches import make


def counts(*failures):
    tuner = make()
    for failure in failures:
        tuner.fail(tuner.ask(), *failure)
    return [len(cause.trials) for cause in causes(tuner.result().trials)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("error", "KeyError: 'a'"), ("error", "ValueError: 'a'")),
        (("error", "KeyError: 'a'"), ("error", "KeyError: 'b'")),
        (("error", "AssertionError", 'File "a.py", line 1'), ("error", "AssertionError", 'File "a.py", line 2')),
        (("error", "boom"), ("crash", "boom")),
    ],
)
def test_another_type_message_line_or_kind_is_another_cause(first, second):
    assert counts(first, second, second) == [2, 1]


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        ("error", "ValueError: shape (3, 4) is odd", "ValueError: shape (16, 4, 1e-3) is odd"),
        ("error", "OSError: no /tmp/abc/model", "OSError: no /tmp/xyz/model"),
        ("out_of_memory", "MemoryError", "CUDA out of memory"),
    ],
)
def test_numbers_and_paths_do_not_split_a_cause(kind, first, second):
    assert counts((kind, first), (kind, second)) == [2]


def test_rare_causes_are_counted_together():
    assert counts(*(("error", letter) for letter in "abcdefgh")) == [8 - MOST_CAUSES] + [1] * MOST_CAUSES
