"""Runs keep each other out, and wait for a look at the status."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from kgmill.workspace.state import BusyError, run_lock


def enter(root, looking=False):
    with run_lock(root, looking):
        return "entered"


@pytest.mark.parametrize("looking", [False, True])
def test_a_run_keeps_everyone_out(tmp_path, looking):
    with run_lock(tmp_path), pytest.raises(BusyError):
        enter(tmp_path, looking)


def test_a_run_that_falls_due_during_a_status_waits_for_it(tmp_path):
    with ThreadPoolExecutor() as pool:
        with run_lock(tmp_path, looking=True):
            assert enter(tmp_path, looking=True) == "entered"
            run = pool.submit(enter, tmp_path)
            with pytest.raises(TimeoutError):
                run.result(timeout=0.3)
        assert run.result(timeout=30) == "entered"
