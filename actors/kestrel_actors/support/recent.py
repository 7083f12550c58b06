"""For what a run that lasts months would otherwise remember for ever."""

from collections import OrderedDict
from typing import TypeVar

MOST = 20_000

K = TypeVar("K")
V = TypeVar("V")


class RecentDict(OrderedDict[K, V]):
    """It keeps the keys that were set last."""

    def __setitem__(self, key: K, value: V) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > MOST:
            self.popitem(last=False)
