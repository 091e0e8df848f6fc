"""Concurrency and error propagation of `run_parallel` and `map_pair`."""

import threading

import pytest

from morphnode.core import parallel
from morphnode.core.parallel import map_pair, run_beside_first_step, run_parallel
from morphnode.core.steps import run_steps


@pytest.fixture(autouse=True)
def use_two_threads(monkeypatch):
    monkeypatch.setattr(parallel, "get_thread_count", lambda: 2)


def test_map_pair_runs_concurrently_and_joins_its_thread():
    initial_threads = set(threading.enumerate())
    barrier = threading.Barrier(2, timeout=60)

    def repeat_after_barrier(text, count):
        barrier.wait()
        return text * count

    assert map_pair(repeat_after_barrier, "ab", (1, 2)) == ("a", "bb")
    assert set(threading.enumerate()) <= initial_threads


def test_first_error_propagates_after_both_functions_finish():
    first_started = threading.Event()
    wait_results = []

    def raise_key_error():
        first_started.set()
        raise KeyError

    def raise_value_error():
        wait_results.append(first_started.wait(60))
        raise ValueError

    with pytest.raises(KeyError):
        run_parallel(raise_key_error, raise_value_error)
    assert wait_results == [True]
    with pytest.raises(ValueError):
        run_parallel(list, raise_value_error)


def test_a_function_runs_beside_the_first_step_and_no_thread_outlives_that_step():
    initial_threads = set(threading.enumerate())
    barrier = threading.Barrier(2, timeout=60)

    def generate_steps():
        barrier.wait()
        yield 0.5
        return "first"

    steps = run_beside_first_step(generate_steps(), lambda: barrier.wait() in (0, 1))
    assert next(steps) == 0.5 and set(threading.enumerate()) <= initial_threads
    assert run_steps(steps) == ("first", True)
