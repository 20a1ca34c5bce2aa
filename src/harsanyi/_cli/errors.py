"""Moved to `console`."""

from harsanyi._cli.console import message

__all__ = ["message"]
