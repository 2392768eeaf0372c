"""`python jumping_clock.py SCRIPT ARGS` runs a script whose wall clock jumps at each signal.

SIGUSR1 sets it back by a day, and SIGUSR2 forward by a year.
"""

import datetime
import runpy
import signal
import sys
import time

_real_time = time.time
_offset_s = 0


class _Datetime(datetime.datetime):
    @classmethod
    def now(cls, tz=None):
        return cls.fromtimestamp(time.time(), tz)


def _shift_clock(signal_number, _frame):
    global _offset_s
    _offset_s += 86400 * (-1 if signal_number == signal.SIGUSR1 else 365)


if __name__ == "__main__":
    time.time = lambda: _real_time() + _offset_s
    time.time_ns = lambda: int(time.time() * 1e9)
    datetime.datetime = _Datetime
    signal.signal(signal.SIGUSR1, _shift_clock)
    signal.signal(signal.SIGUSR2, _shift_clock)
    sys.argv = sys.argv[1:]
    runpy.run_path(sys.argv[0], run_name="__main__")
