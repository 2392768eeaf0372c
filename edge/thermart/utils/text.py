"""Text that can be stored and displayed."""


def replace_surrogates(text: str) -> str:
    """Make `text` valid Unicode, as JSON, SQLite and HTML require.

    Python represents the undecodable bytes of a path or an argument as lone surrogates. Those that
    form UTF-8, as under an ASCII locale, become their characters, and the others U+FFFD.
    """
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "replace")


def escape_control_characters(text: str) -> str:
    """Escape the non-printable characters of `text`, which a terminal would interpret."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
