"""What earlier runs measured."""

from typing import Protocol


class History(Protocol):
    """Where trend rules find their earlier values."""
