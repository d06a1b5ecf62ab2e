"""The one error that users are meant to see."""


class InputError(ValueError):
    """A fault in the input or the call. The message names the cause and the fix."""
