"""Polling for a condition that another thread or process brings about."""

import time


def wait_until(predicate, timeout_seconds=45, process=None):
    """Return the first truthy result of `predicate`. Fails early if `process` exits."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := predicate()):
        assert not process or process.poll() is None, f"the process exited with {process.returncode}"
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(0.05)
    return result
