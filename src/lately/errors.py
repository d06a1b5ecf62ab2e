"""The errors that users are meant to see."""


class InputError(ValueError):
    """A fault in the input or the call. The message names the cause and the fix."""


class NoEvents(InputError):
    """A table without an event, which is no fault in an update."""
