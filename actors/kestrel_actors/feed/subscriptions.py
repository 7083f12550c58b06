"""Which options to ask a feed for, since it gives only so many at once."""

from collections.abc import Collection, Iterator, Mapping
from datetime import date, timedelta

from attrs import evolve, frozen

from kestrel_actors.feed import aims
from kestrel_actors.feed.aims import Aim, ChainKey, Ladder
from kestrel_actors.feed.quote_buffer import QuoteBuffer
from kestrel_actors.feed.source import Source
from kestrel_runtime.base.units import Usd
from kestrel_runtime.lang.clauses import Roll
from kestrel_runtime.lang.statements import Definition
from kestrel_runtime.lang.tickets import Strike
from kestrel_runtime.lang.triggers import Expiry
from kestrel_runtime.market.contracts import USUAL_ROOTS, Option, option, product
from kestrel_runtime.state.guidance import Guidance
from kestrel_runtime.state.model import Plan, Pod

BEYOND, DAY = timedelta(45), timedelta(1)
AT_THE_MONEY, AFTER_THE_AIMS = 4, 100
"""That many of each chain give its forward, which fair values and deltas need. The rest of it can wait."""

Chains = dict[ChainKey, list[Option]]


@frozen
class Interest:
    held: frozenset[str] = frozenset()
    """Or on order."""
    chains: frozenset[ChainKey] = frozenset()
    tickets: frozenset[tuple[Aim, ...]] = frozenset()


def interest_of(pod: Pod, guidance: Guidance, also: Collection[int] = ()) -> Interest:
    """Each covered symbol's nearest expiry, those `also` that many days out, and whatever is traded or read."""
    tickets = frozenset(filter(None, (each for plan in pod.live_plans for each in _tickets(plan))))
    for book in pod.books.values():
        root, notes = USUAL_ROOTS.get(book.first_symbol, book.first_symbol), guidance.books.get(book.name)
        tickets |= {x for wake in (notes.wakes.values() if notes else ()) for x in _of_terms(wake.definition, root)}
    chains = {leg.chain for each in tickets for leg in each}
    chains |= {(USUAL_ROOTS.get(each, each), Expiry(dte)) for each in pod.coverage for dte in (0, *also)}
    held = frozenset(filter(option, (leg.symbol for x in pod.open_positions.values() for leg in x.package.legs)))
    return Interest(held, frozenset(chains), tickets)


def _tickets(plan: Plan) -> Iterator[tuple[Aim, ...]]:
    definition, own = plan.definition, [*plan.positions.values(), *(x.position for x in plan.rolled.values())]
    outs = {timedelta(each.out) for each in definition.every(Roll) if each.out is not None}
    kept = {x.expiry + out for out in outs for each in own for x, _ in each.package.options}
    yield from _of_terms(definition, plan.root, definition.expiry)
    costs = {each.basis for each in own if each.held and not each.package.options}
    for ticket in definition.tickets:
        expiries = zip(ticket.legs, ticket.expiries(definition.using.dte), strict=True)
        legs = tuple(Aim((plan.root, on or Expiry(0)), x.right, x.strike) for x, on in expiries if x.right and x.strike)
        yield legs
        yield from (tuple(evolve(leg, chain=(plan.root, day)) for leg in legs) for day in kept)
        # A feed cannot read a level. The one that is apt to lie far from spot is what the shares cost.
        yield from ((evolve(x, strike=Strike(aims.NEAR, cost)),) for x in legs if x.strike.level for cost in costs)


def _of_terms(definition: Definition, root: str, usual: Expiry | None = None) -> Iterator[tuple[Aim, ...]]:
    """The options behind `iv(25d P, 30dte)` and the like."""
    for _, term in definition.terms:
        if (delta := term.delta or 0) or term.expiry:
            chain, strike = (root, term.expiry or usual or Expiry(0)), Strike("delta" if delta else "steps", abs(delta))
            yield (Aim(chain, "P" if delta < 0 else "C", strike),)


class Subscriptions:
    def __init__(self, source: Source, buffer: QuoteBuffer) -> None:
        self.interest, self._source, self._buffer = Interest(), source, buffer
        self.chosen, self.nearest = frozenset[str](), list[str]()
        self.is_listed = False
        self._listed: dict[tuple[date, ChainKey], list[Option]] = {}
        self._chains: Chains = {}
        self._ladders: dict[ChainKey, Ladder] = {}
        self._aimed: dict[str, int] = {}
        self._chosen_for: object = None
        self._bounds: dict[str, tuple[Usd, Usd]] = {}
        """By underlying: its spot at the last choice, and how far that may move."""

    @property
    def guarding(self) -> frozenset[str]:
        """What stops read: each held option, and the other right at its strike, which may give its fair value."""
        held = filter(None, map(option, self.interest.held))
        return self.interest.held | {evolve(x, right="C" if x.right == "P" else "P").symbol for x in held} & self.chosen

    async def read_chains(self, today: date) -> None:
        self._listed = {key: found for key, found in self._listed.items() if key[0] == today}
        for chain in sorted(self.interest.chains, key=lambda each: (each[0], _span(each, today))):
            if (today, chain) not in self._listed and (spot := self._buffer.spots.get(product(chain[0]).underlying)):
                self._listed[today, chain] = await self._read(chain[0], spot, *_span(chain, today))

    async def _read(self, root: str, spot: Usd, earliest: date, target: date) -> list[Option]:
        """A source gives only the first expiry of a span, so an earlier one that is nearer has to be walked to."""

        async def first_from(day: date, last: date) -> list[Option]:
            found = map(option, await self._source.contracts(root, spot, day, last))
            return [each for each in found if each and each.root == root and each.expiry >= day]

        listed = await first_from(target, target + BEYOND)
        gap = min((each.expiry - target for each in listed), default=BEYOND)
        day = max(earliest, target - min(gap, BEYOND) + DAY)
        while day < target and (earlier := await first_from(day, target - DAY)):
            listed, day = listed + earlier, max(each.expiry for each in earlier) + DAY
        return listed

    def show(self) -> None:
        """Every strike, once a day and ahead of its quotes, or `atm` would be whichever was quoted first."""
        listed = {each.symbol for chain in self._chains.values() for each in chain}
        self._buffer.blank(listed - self._buffer.latest.keys())

    def choose(self, today: date) -> frozenset[str]:
        """What is held, then what tickets aim at, and then each chain's strikes in turn, outward from spot."""
        interest, spots, bounds = self.interest, self._buffer.spots, self._bounds
        moved = any(each not in bounds or abs(spots[each] - bounds[each][0]) > bounds[each][1] for each in spots)
        if is_new := self._chosen_for != (interest, today, set(self._listed)):
            self._chosen_for, self._chains = (interest, today, set(self._listed)), self._nearest_expiries(today)
            self._ladders = {key: Ladder(listed) for key, listed in self._chains.items()}
            self.show()
        aimed = self._aim()
        # Its ranks shift at every small move, and only a contract that is lacking is worth a new choice.
        if moved or is_new or aimed.keys() - self._aimed.keys() - self.chosen:
            self._aimed, self.nearest = aimed, _ranked(interest, self._chains, spots, aimed)
            self.chosen = frozenset([*sorted(interest.held), *self.nearest][: self._source.limit])
            self._bounds = {
                each: (spot, _reach(self.chosen - aimed.keys(), each, spot)) for each, spot in spots.items()
            }
            priced = ((today, each) for each in interest.chains if product(each[0]).underlying in spots)
            self.is_listed |= bool(spots) and all(each in self._listed for each in priced)
        return self.chosen

    def _aim(self) -> dict[str, int]:
        found: dict[str, int] = {}
        for legs in self.interest.tickets:
            if spot := self._buffer.spots.get(product(legs[0].chain[0]).underlying):
                wanted = aims.wanted(legs, self._ladders, spot, self._buffer.latest)
                found |= {symbol: min(rank, found.get(symbol, rank)) for symbol, rank in wanted.items()}
        return found

    def _nearest_expiries(self, today: date) -> Chains:
        found = {}
        for chain in self.interest.chains:
            offered, (earliest, target) = self._listed.get((today, chain), []), _span(chain, today)
            fit = sorted({each.expiry for each in offered if each.expiry >= earliest}, reverse=True)
            expiry = min(fit, key=lambda each: abs(each - target), default=None)
            found[chain] = [each for each in dict.fromkeys(offered) if each.expiry == expiry]
        return found


def _span(chain: ChainKey, today: date) -> tuple[date, date]:
    """The earliest day on which it may expire, and the best."""
    if isinstance(wanted := chain[1], date):
        return wanted, wanted
    target = today + timedelta(wanted.days)
    return today if wanted.is_nearest else target, target


def _ranked(interest: Interest, listed: Chains, spots: Mapping[str, Usd], aimed: Mapping[str, int]) -> list[str]:
    ranked = dict(aimed)
    for (root, _), offered in listed.items():
        if spot := spots.get(product(root).underlying):
            for place, (_, symbol) in enumerate(sorted((abs(x.strike - spot), x.symbol) for x in offered)):
                rank = place + (1 if place < AT_THE_MONEY else AFTER_THE_AIMS)
                ranked[symbol] = min(rank, ranked.get(symbol, rank))
    return sorted(ranked.keys() - interest.held, key=lambda each: (ranked[each], each))


def _reach(chosen: Collection[str], symbol: str, spot: Usd) -> Usd:
    """How far spot may move before the options are chosen again."""
    contracts = (each for each in map(option, chosen) if each and each.product.underlying == symbol)
    distances = sorted(abs(each.strike - spot) for each in contracts)
    return max(distances[len(distances) // 2] // 2 if distances else 0, spot // 2000)
