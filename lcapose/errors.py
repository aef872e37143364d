"""The exception for invalid input."""


class InputError(ValueError):
    """Invalid input. The message states the cause and the fix, and is shown without a traceback."""
