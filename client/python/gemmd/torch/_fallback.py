"""Tells the user, once, that PyTorch is doing what was asked of gemmd."""

import warnings

from gemmd._connections import on_refresh
from gemmd._errors import Error


class FallbackWarning(UserWarning):
    """A layer runs through PyTorch. It is given once for each class of error."""


_reported: set[type[Error]] = set()
on_refresh.append(_reported.clear)


def report_fallback(cause: Error) -> None:
    """Call it once PyTorch has succeeded, so that a plain mistake raises and does not warn."""
    if type(cause) not in _reported:
        _reported.add(type(cause))
        warnings.warn(f"gemmd falls back to PyTorch: {cause}", FallbackWarning, stacklevel=2)
