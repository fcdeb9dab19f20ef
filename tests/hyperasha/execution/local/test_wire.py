import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from brackets import Decision
from hyperasha.execution.local.wire import Wire
from hyperasha.execution.pool import Crashed, Ended, Fault


def test_messages_of_any_size_arrive_whole_in_order_and_as_their_own_types():
    sent = [Ended([0.5] * 10**6), Decision.PAUSE, Ended(fault=Fault("error", "é", "")), Crashed("gone", True)]
    ours, theirs = map(Wire, socket.socketpair())
    with ours.socket, ThreadPoolExecutor() as executor:
        with theirs.socket:
            received = executor.submit(lambda: [ours.receive() for _ in sent])
            for message in sent:
                theirs.send(message)
        assert [(type(message), message) for message in received.result()] == [(type(m), m) for m in sent]
        with pytest.raises(OSError):
            ours.receive()
