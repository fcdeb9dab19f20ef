"""Ordered messages between the driver and its relays, through queues on the Dask scheduler."""

import asyncio
import contextlib
import os
import pickle
import queue
from collections import defaultdict
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any

from distributed import Client, Queue

_MAX_CONNECTIONS = 16  # each message on its way holds a connection to the scheduler
_CLOSE_TIMEOUT = 5.0  # seconds


class Mailbox:
    """Sends and receives on the client's event loop, so that its owner's thread never waits on the network.

    Each has a new `address`, since a dead reader's pending ``Queue.get`` would swallow a successor's message.
    With `batched`, it fetches all that are waiting at once, which pays off for the driver.
    """

    def __init__(self, client: Client, batched: bool = False) -> None:
        self.address = f"hyperasha-{os.urandom(12).hex()}"
        self._client: Any = client
        self._inbox: queue.SimpleQueue[bytes | Exception] = queue.SimpleQueue()
        self._queues: dict[str, Queue] = {self.address: Queue(self.address, client)}
        self._send_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._connections = asyncio.Semaphore(_MAX_CONNECTIONS)
        self._reading = self._start(self._read(self._queues[self.address], batched))

    def send(self, address: str, message: object) -> None:
        """Send a message. If that fails, `receive` will say so."""
        self._start(self._put(address, pickle.dumps(message)))

    def receive(self, timeout: float) -> list[Any]:
        """Wait up to `timeout` seconds for a message, and return all that have come."""
        try:
            items = [self._inbox.get(timeout=max(0, timeout))]
        except queue.Empty:
            return []
        items += [self._inbox.get() for _ in range(self._inbox.qsize())]
        messages = []
        for item in items:
            if isinstance(item, Exception):
                raise ConnectionError(f"lost the connection to the Dask scheduler: {item!r}") from item
            messages.append(pickle.loads(item))
        return messages

    def forget(self, address: str) -> None:
        """Free the queue of an address, once the messages to it have gone out."""
        self._start(self._release(address))

    def close(self) -> None:
        """Send what is left, and free the queues."""
        if self._client.status == "running":
            closing = self._start(self._close())
            with contextlib.suppress(TimeoutError):
                closing.result(_CLOSE_TIMEOUT)
            closing.cancel()
            self._reading.cancel()

    def _start(self, work: Coroutine[Any, Any, None]) -> Future[None]:
        async def reporting_errors() -> None:
            try:
                await work
            except Exception as error:
                self._inbox.put(error)

        return asyncio.run_coroutine_threadsafe(reporting_errors(), self._client.loop.asyncio_loop)

    async def _read(self, ours: Queue, batched: bool) -> None:
        batch: list[bytes | None] = []
        while True:
            # A batch does not wait, and may be empty. So ask for one only while messages keep coming.
            batch = (batched and batch and await ours.get(batch=True)) or [await ours.get()]
            for data in batch:
                if data is None:
                    return
                self._inbox.put(data)

    async def _put(self, address: str, data: bytes | None) -> None:
        async with self._send_locks[address], self._connections:  # an asyncio.Lock is first come, first served
            if address not in self._queues:
                # Awaiting a Queue would register it twice, and the scheduler would then keep it for good.
                self._queues[address] = await asyncio.to_thread(Queue, address, self._client)
            await self._queues[address].put(data)

    async def _release(self, address: str) -> None:
        async with self._send_locks[address]:
            if address in self._queues:
                self._queues.pop(address).close()
        self._send_locks.pop(address, None)

    async def _close(self) -> None:
        if not self._reading.done():
            await self._put(self.address, None)  # cancelling the reader would leave the scheduler waiting
            await asyncio.wrap_future(self._reading)
        for address in {*self._send_locks, *self._queues}:
            await self._release(address)
