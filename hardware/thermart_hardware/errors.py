"""The exceptions that devices raise."""


class DeviceError(Exception):
    """A camera or lamp board failed. The message is one line that names the device and cause."""


class CameraTimeout(DeviceError):
    """No frame arrived within the timeout. The camera is still open and may be read again."""


class EndOfFrames(Exception):
    """A replay has returned its last frame."""
