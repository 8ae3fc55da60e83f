"""A pool of forked worker processes, whose order-dependent steps run in the parent in input order.

`multiprocessing.Pool` does not fit: its workers keep no state between calls, so a block of text would pass
through a pipe at every step, which costs more than filtering it. Here an item stays in one worker from start
to finish, and only small requests and responses pass between processes.

Interface
    `work(item)` is a generator that yields exactly once for each function in `steps`. Its n-th `yield` is a
    remote call: the parent runs `steps[n](*yielded_tuple)`, and the result is the value of the `yield`.

        def work(block):
            offset = yield (len(block),)  # assign_offset(len(block)), after all earlier blocks
            write_at(offset, block)       # in the worker, concurrently with other blocks

        run_in_worker_pool(work, blocks, [assign_offset], worker_count=4)

Transport
    A worker has `_SLOTS_PER_WORKER` slots and one socket to the parent. A slot is anonymous shared memory
    that holds one pickled message. The sender writes the message, then sends the slot's index as one byte.
    The messages of a slot strictly alternate, so its memory needs no lock:

        parent -> worker    the item
        worker -> parent    the arguments of step 0   } once for
        parent -> worker    the result of step 0      } each step
        worker -> parent    None: the item is finished, and the slot is free

Ordering
    The parent has a FIFO queue of slots for each step, and answers only the request at its head. A worker
    whose item is waiting continues with one of its other slots.

Failures
    A UserError or OSError in `work` is sent in place of a request, and the parent raises it when it reaches
    the head of its queue. Any other exception prints its traceback and ends the worker. A closed socket tells
    either side that the other has exited. The parent kills its workers on every exit path.
"""

import gc
import mmap
import os
import pickle
import select
import signal
import socket
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from itertools import chain, islice
from operator import length_hint
from typing import Any, NoReturn

from toxsieve.errors import UserError

type WorkGenerator = Generator[tuple[Any, ...], Any, None]
"""The work on one item. It yields the arguments of each step, and receives that step's result."""
type _Steps = Sequence[Callable[..., object]]

_SLOTS_PER_WORKER = 3
_SLOT_BYTES = 256 << 20
"""Far more than any message needs. Pages that are never touched use no memory."""


def run_in_worker_pool[T](
    work: Callable[[T], WorkGenerator], items: Iterable[T], steps: _Steps, worker_count: int
) -> None:
    """Run `work` on each item, by the protocol in this module's docstring.

    Args:
        work: Inherited through `fork`, so it may be a closure. State that it changes stays in the worker.
        items: Consumed lazily. Items, and the arguments and results of steps, must be picklable.
        steps: Each is called in this process once per item, in the order of `items`.
        worker_count: The maximum number of processes. With one worker or one item, nothing is forked.

    Raises:
        UserError, OSError: Raised by `work`. Of the items that fail at the same step, the earliest counts.
        ChildProcessError: A worker was killed, or raised another exception.
    """
    items = iter(items)
    first_items = iter(list(islice(items, min(worker_count, 2))))
    items = chain(first_items, items)
    if length_hint(first_items) < 2:
        for item in items:
            generator, response = work(item), None
            for step in steps:
                response = step(*generator.send(response))
            _resume_generator(generator, response)
        return
    pool = _Pool(steps, worker_count)
    try:
        for item in items:
            if len(pool.workers) < worker_count:
                pool.workers.append(_Worker(work, pool))
            pool.submit_item(item)
        while any(pool.queues):
            pool.serve_requests(block=True)
    finally:
        pool.kill_workers()


def _resume_generator(generator: WorkGenerator, response: object) -> tuple[object, ...] | None:
    """Return the generator's next request, or None if it has finished."""
    with suppress(StopIteration):
        return generator.send(response)
    return None


class _Slot:
    """The shared memory for one item in flight. Its other attributes are private to each process."""

    def __init__(self, worker: "_Worker", index: int) -> None:
        self.worker, self.index = worker, index
        self._memory = mmap.mmap(-1, _SLOT_BYTES)
        self.has_request = False  # used by the parent
        self.generator: WorkGenerator | None = None  # used by the worker, like the next
        self.remaining_steps = 0

    def send_message(self, message: object, connection: socket.socket) -> None:
        self._memory.seek(0)
        pickle.dump(message, self._memory, pickle.HIGHEST_PROTOCOL)
        with suppress(ConnectionError):  # the next `recv` detects that the peer has exited
            connection.send(bytes([self.index]), socket.MSG_NOSIGNAL)

    def read_message(self) -> Any:
        return pickle.loads(self._memory)


class _Pool:
    """The parent's side of the protocol."""

    def __init__(self, steps: _Steps, worker_count: int) -> None:
        self.workers: list[_Worker] = []
        self.steps = steps
        self.finishing_flags = mmap.mmap(-1, worker_count)
        """Shared memory: for each worker, whether it is running the code after an item's last step."""
        self.queues: list[deque[_Slot]] = [deque() for _ in range(len(steps) + 1)]
        """The slots that reach each step next, in input order. Those in the last queue are finishing."""

    def submit_item(self, item: object) -> None:
        """Send `item` to the worker with the most free slots, serving requests until there is one."""
        self.serve_requests(block=False)
        while not (worker := max(self.workers, key=lambda worker: len(worker.free_slots))).free_slots:
            self.serve_requests(block=True)
        slot = worker.free_slots.pop()
        slot.send_message(item, worker.connection)
        self.queues[0].append(slot)

    def serve_requests(self, block: bool) -> None:
        """Answer the requests at the head of each queue. With `block`, first wait for a new message."""
        for worker in select.select(self.workers, [], [], None if block else 0)[0]:
            worker.receive_requests()
        # A finished item frees its slot at once. In the last queue, only errors are handled in order.
        for slot in [slot for slot in self.queues[-1] if slot.has_request and slot.read_message() is None]:
            self.queues[-1].remove(slot)
            slot.has_request = False
            slot.worker.free_slots.append(slot)
        for step_index, queue in enumerate(self.queues):
            while queue and queue[0].has_request:
                slot = queue.popleft()
                slot.has_request = False
                if isinstance(request := slot.read_message(), Exception):
                    raise request
                slot.send_message(self.steps[step_index](*request), slot.worker.connection)
                self.queues[step_index + 1].append(slot)

    def kill_workers(self) -> None:
        for worker in self.workers:
            os.kill(worker.pid, signal.SIGKILL)
        for worker in self.workers:
            os.waitpid(worker.pid, 0)
            worker.connection.close()


class _Worker:
    """A forked process. The parent calls the public methods, and the child runs the private ones."""

    def __init__(self, work: Callable[..., WorkGenerator], pool: _Pool) -> None:
        self._work, self._pool, self._index = work, pool, len(pool.workers)
        self._slots = [_Slot(self, index) for index in range(_SLOTS_PER_WORKER)]
        self.free_slots = list(self._slots)
        self.connection, child_connection = socket.socketpair()
        # The child must not collect the parent's garbage: a finalizer may wait for a thread that it lacks.
        gc.freeze()
        self.pid = os.fork()
        if not self.pid:
            self._run_child(child_connection)
        gc.unfreeze()
        child_connection.close()

    def fileno(self) -> int:
        return self.connection.fileno()

    def receive_requests(self) -> None:
        """Mark the slots to which the worker has written. Raise ChildProcessError if it has exited."""
        if not (indices := _receive_slot_indices(self.connection)):
            status = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
            assert status is not None
            killed = f"was killed by signal {status.si_status}, perhaps for lack of memory"
            cause = "failed" if status.si_code == os.CLD_EXITED else killed
            raise ChildProcessError(f"A worker {cause}. The result is not complete.")
        for index in indices:
            self._slots[index].has_request = True

    def _run_child(self, connection: socket.socket) -> NoReturn:
        try:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            for worker in (*self._pool.workers, self):
                worker.connection.close()  # an inherited copy would stay open after the parent's exit
            self._process_slots(connection)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _process_slots(self, connection: socket.socket) -> None:
        """Resume the items that have a new message, until the parent exits."""
        ready_slots: list[_Slot] = []
        while True:
            if not ready_slots or select.select([connection], [], [], 0)[0]:
                if not (indices := _receive_slot_indices(connection)):
                    return
                ready_slots += [self._slots[index] for index in indices]
            ready_slots.remove(slot := min(ready_slots, key=self._rank_slot))
            slot.send_message(self._resume_item(slot), connection)

    def _rank_slot(self, slot: _Slot) -> int:
        """Return a scheduling rank, lowest first.

        A started item (0) precedes a new one (1), because its text is still in the CPU cache. But an item
        that only has to finish comes last (2) while another worker is finishing: that phase writes the
        output, and a second writer would spin on the file's lock in the kernel.
        """
        if slot.generator is None:
            return 1
        return 2 if not slot.remaining_steps and any(self._pool.finishing_flags[:]) else 0

    def _resume_item(self, slot: _Slot) -> tuple[object, ...] | Exception | None:
        """Return the item's next request, or its error, or None if it has finished."""
        message = slot.read_message()
        if slot.generator is None:
            slot.generator, slot.remaining_steps, message = self._work(message), len(self._pool.steps), None
        self._pool.finishing_flags[self._index] = not slot.remaining_steps
        try:
            request = _resume_generator(slot.generator, message)
        except (UserError, OSError) as error:
            return error
        finally:
            self._pool.finishing_flags[self._index] = False
        slot.remaining_steps -= 1
        if request is None:
            slot.generator = None
        return request


def _receive_slot_indices(connection: socket.socket) -> bytes:
    """Return the indices of the slots to which the peer has written, or none if it has exited."""
    with suppress(ConnectionError):
        return connection.recv(_SLOTS_PER_WORKER)
    return b""
