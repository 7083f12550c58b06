"""The types of what a user passes in and gets back."""

from collections.abc import Callable
from os import PathLike
from typing import Any

Json = dict[str, Any]
Progress = Callable[[float, str], None]
StrPath = str | PathLike[str]
