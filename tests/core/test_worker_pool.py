import gc
import os
import random
import subprocess
import sys
import time
import weakref

import pytest

from toxsieve.core.worker_pool import run_in_worker_pool
from toxsieve.errors import UserError


def assert_workers_exited(pids):
    for pid in set(pids) - {os.getpid()}:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


@pytest.mark.parametrize("worker_count", [1, 2, 4])
def test_steps_run_in_input_order_regardless_of_item_duration(worker_count, tmp_path):
    def process_item(item):
        rng = random.Random(item)
        time.sleep(rng.random() / 500)
        index = yield item, os.getpid()
        time.sleep(rng.random() / 500)
        name = yield (index,)
        (tmp_path / name).touch()

    first_requests, second_requests = [], []

    def assign_index(item, pid):
        first_requests.append((item, pid))
        return len(first_requests) - 1

    def assign_name(index):
        second_requests.append(index)
        return str(index)

    run_in_worker_pool(process_item, range(100), (assign_index, assign_name), worker_count)
    items, pids = zip(*first_requests, strict=True)
    written = sorted(int(path.name) for path in tmp_path.iterdir())
    assert list(items) == second_requests == written == [*range(100)]
    assert len(set(pids)) == worker_count
    assert_workers_exited(pids)


def test_worker_starts_a_new_item_while_another_worker_is_finishing(tmp_path):
    """Even items go to the first worker. While it finishes 0, the second can finish 1 or start 5."""
    log = tmp_path / "log"
    log.touch()

    def log_event(event, then_wait_for=("",)):
        with log.open("a") as file:
            print(event, file=file)
        while not any(other in log.read_text() for other in then_wait_for):
            time.sleep(0.005)

    def process_item(item):
        log_event(f"start {item}", {1: ["finish 0"], 3: ["step 1"]}.get(item, [""]))
        if item == 3:
            time.sleep(0.3)  # until the response for item 1 has arrived
        yield (item,)
        log_event(f"finish {item}", ["start 5", "finish 1"] if item == 0 else [""])

    run_in_worker_pool(process_item, range(6), (lambda item: log_event(f"step {item}"),), 2)
    assert log.read_text().index("start 5") < log.read_text().index("finish 1")


@pytest.mark.parametrize("error_type", [UserError, OSError])
@pytest.mark.parametrize("after_last_step", [False, True])
def test_error_of_the_earliest_item_is_raised(error_type, after_last_step):
    def process_item(item):
        if after_last_step:
            yield (os.getpid(),)
        if item >= 5:
            time.sleep(0.05 if item == 5 else 0)
            raise error_type(f"item {item}")
        if not after_last_step:
            yield (os.getpid(),)

    pids = []
    with pytest.raises(error_type, match=r"item 5$"):
        run_in_worker_pool(process_item, range(50), (pids.append,), 3)
    assert_workers_exited(pids)


def test_unexpected_exception_in_a_worker_prints_its_traceback(capfd):
    def process_item(item):
        yield (1 / (item - 3),)

    with pytest.raises(ChildProcessError, match="A worker failed"):
        run_in_worker_pool(process_item, range(9), (float,), 2)
    assert "ZeroDivisionError" in capfd.readouterr().err


def test_workers_exit_when_the_parent_is_killed():
    code = (
        "import os; from toxsieve.core.worker_pool import run_in_worker_pool\n"
        "def work(item): yield (item,)\n"
        "run_in_worker_pool(work, range(99), (lambda item: item == 20 and os.kill(os.getpid(), 9),), 3)"
    )
    # The output pipes stay open until every worker has exited.
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60)
    assert (result.returncode, result.stderr) == (-9, b"")


def test_workers_do_not_finalize_garbage_of_the_parent():
    class Cycle:
        pass

    def process_item(item):
        gc.collect()
        yield os.getpid(), reference() is not None

    results = {}
    gc.disable()
    try:
        garbage = Cycle()
        garbage.cycle, reference = garbage, weakref.ref(garbage)
        del garbage
        run_in_worker_pool(process_item, range(4), [results.__setitem__], 2)
    finally:
        gc.enable()
    assert os.getpid() not in results and set(results.values()) == {True}
