import random

import pytest

from hyperasha.execution.command.reader import Reader
from hyperasha.execution.command.reports import Reporting

CLEANRL = Reporting("global_step={resource}, episodic_return={value}", every=100)


def read(episodes, succeeded=True):
    reader = Reader(CLEANRL, 250)
    for step, value in episodes:
        reader.feed(f"global_step={step}, episodic_return={value}\r\n".encode())
    reader.finish(succeeded)
    return [reading[:2] for reading in reader.readings]


@pytest.mark.parametrize(
    ("episodes", "expected"),
    [
        ([(20, 1), (100, 2), (100, 2), (101, 4), (243, 5)], [(100, [1, 2, 2]), (200, [4]), (250, [5])]),
        ([(20, "nan"), (40, 1), (130, 2)], [(100, [1]), (130, [2])]),
        ([(0, 9), (240, 1), (260, 2)], [(0, 9), (250, [1]), (260, 2)]),
    ],
)
def test_the_episodes_of_a_stretch_are_one_report_at_its_end(episodes, expected):
    assert read(episodes) == expected


def test_a_command_that_fails_reports_no_part_of_a_stretch():
    assert read([(90, 1), (110, 2), (120, 3)], succeeded=False) == [(100, [1])]


@pytest.mark.parametrize("seed", range(20))
def test_no_episode_is_lost_or_counted_twice(seed):
    rng = random.Random(seed)
    episodes = [(step, rng.randrange(3)) for step in sorted(rng.choices(range(1, 251), k=80))]
    assert [value for _, values in read(episodes) for value in values] == [value for _, value in episodes]
