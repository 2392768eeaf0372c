"""How often an expensive preview is recomputed."""

# A new frame changes a result less, the more frames precede it.
_MIN_RELATIVE_INTERVAL = 1 / 15


class RefreshSchedule:
    """Falls due at `first_count` frames, then every `interval` frames, or less in a long run."""

    def __init__(self, interval: int, *, first_count: int = 0) -> None:
        self._interval, self._due_count = interval, first_count

    def is_due(self, frame_count: int) -> bool:
        """Return whether a refresh is due. It stays due until it is marked done or deferred."""
        return frame_count >= self._due_count

    def mark_refreshed(self, frame_count: int) -> None:
        growing_interval = int(frame_count * _MIN_RELATIVE_INTERVAL)
        self._due_count = frame_count + max(self._interval, growing_interval)

    def defer_until(self, frame_count: int) -> None:
        self._due_count = frame_count
