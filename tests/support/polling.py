"""The tests' one polling helper."""

import time

TIMEOUT_S = 180
_POLL_INTERVAL_S = 0.05


def wait_until(condition, description="the condition", *, timeout_s=TIMEOUT_S):
    """Poll `condition()` and return its first true value, or fail after `timeout_s`.

    `description` goes into the failure message. A callable is evaluated at the timeout.
    """
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() >= deadline_s:
            text = description() if callable(description) else description
            raise AssertionError(f"timeout after {timeout_s:g} s, waiting for: {text}")
        time.sleep(_POLL_INTERVAL_S)
    return value
