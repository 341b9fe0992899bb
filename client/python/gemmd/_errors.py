"""The exceptions. The native module raises them too, by these names."""


class Error(RuntimeError):
    """Any failure of gemmd's."""


class InvalidArgumentError(Error, ValueError):
    """The request is wrong, and nothing was written."""


class UnsupportedError(Error, NotImplementedError):
    """The request is well formed, but this device or release cannot do it."""


class UnavailableError(Error):
    """The daemon, its cache or a library cannot be reached now."""
