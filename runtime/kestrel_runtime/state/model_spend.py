"""What models have cost. A call's worst case is reserved at its wake, and its bill takes that place at the landing."""

from collections import Counter

from attrs import define, field

from kestrel_runtime.base.units import Usd
from kestrel_runtime.bus import events as e
from kestrel_runtime.spec import Place, PodSpec


@define
class Spending:
    total: Usd = 0
    today: Counter[Place] = field(factory=Counter)
    reserved: dict[int, Usd] = field(factory=dict)

    def against_cap(self, spec: PodSpec) -> Usd:
        """A run on today's market has no end, so its cap is for a day."""
        return self.total if spec.mode == "sim" else self.today.total()

    def apply(self, record: e.Record) -> None:
        match record.event:
            case e.Woke(wake, reserve=reserve) if reserve:
                self.reserved[wake] = reserve
            case e.Billed(wake, cost):
                self.reserved.pop(wake, None)
                self.total += cost
                self.today[record.book, record.authored_by.tier] += cost
            case e.DayOpened():
                self.today.clear()
