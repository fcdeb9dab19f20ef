import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from brackets import Decision
from hyperasha.execution.local.wire import Wire
from hyperasha.execution.pool import Crashed, Ended, Fault


def test_messages_of_any_size_arrive_whole_in_order_and_as_their_own_types():
    sent = [Ended([0.5] * 10**6), Decision.PAUSE, Ended(fault=Fault("error", "é", "")), Crashed("gone", True)]
    sent += [Crashed("x" * length) for length in range(200, 300)]  # around the length to which short ones are padded
    up, down = os.pipe(), os.pipe()
    ours, theirs = Wire(up[0], down[1]), Wire(down[0], up[1])
    with closing(ours), ThreadPoolExecutor() as executor:
        with closing(theirs):
            received = executor.submit(lambda: [ours.receive() for _ in sent])
            for message in sent:
                theirs.send(message)
        assert [(type(message), message) for message in received.result()] == [(type(m), m) for m in sent]
        with pytest.raises(OSError):
            ours.receive()
