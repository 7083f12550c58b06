"""The prices at which a package may trade."""

from typing import Any, NamedTuple

import numpy as np

from kestrel_runtime.base.units import CENT, ONE, Usd
from kestrel_runtime.market.contracts import NICKELS
from kestrel_runtime.market.package import Package

STEP_RISES_AT = 3 * ONE


class Grid(NamedTuple):
    """Each function takes a price, or an array of prices."""

    small: Usd
    large: Usd
    lot: int = 1

    @classmethod
    def of(cls, package: Package, in_nickels: bool) -> "Grid":
        if not (contract := package.contract):
            return cls(CENT, CENT)
        if len(package.legs) > 1:
            return cls(contract.product.package_tick, contract.product.package_tick, package.lot)
        return cls(*(NICKELS if in_nickels else contract.product.ticks), package.lot)

    def tick(self, net: Any) -> Any:
        if self.small == self.large:
            return self.small * self.lot
        return (self.small + (self.large - self.small) * (abs(net) >= STEP_RISES_AT * self.lot)) * self.lot

    def down(self, net: Any) -> Any:
        """Round to the tick without paying more, or accepting less."""
        whole = net if isinstance(net, int) else np.rint(net)
        return whole - whole % self.tick(whole)

    def up(self, net: Any) -> Any:
        return -self.down(-net)
