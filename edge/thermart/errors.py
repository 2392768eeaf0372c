"""The base class of errors that are shown to users without a traceback."""


class ThermartError(ValueError):
    """Bad input or a refused request. The message is one line that names the cause and the fix."""


class InputFileError(ThermartError):
    """A sequence cannot be read. The message starts with its path."""
