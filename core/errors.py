"""The exception whose message is shown to users."""


class PiyingError(Exception):
    """Invalid input or settings. The message is one sentence that names the input and the cause."""
