"""A trigger's price levels, after a split."""

from fractions import Fraction

from attrs import evolve, frozen

from kestrel_runtime.lang import triggers as t
from kestrel_runtime.lang.measures import measure

OF_THE_SIGNAL = ("entry", "peak", "trough")


@frozen
class Rescaler:
    """Divides every price that is given for `symbol` by `ratio`, in triggers that read `signal` by default."""

    signal: str
    symbol: str
    ratio: Fraction
    traded: str | None = None
    """The underlying of its options and positions, if that is not the signal."""

    def amount(self, own: t.Amount) -> t.Amount:
        return own if own.unit == "%" else evolve(own, value=round(own.value / self.ratio))

    def operand(self, own: t.Operand) -> t.Operand:
        """One that stands for a price of the symbol."""
        return self._scaled(own, True)

    def trigger(self, own: t.Trigger) -> t.Trigger:
        match own:
            case t.And(parts) | t.Or(parts):
                return evolve(own, parts=tuple(map(self.trigger, parts)))
            case t.Not(inner) | t.Held(inner) | t.Within(inner):
                return evolve(own, inner=self.trigger(inner))
            case t.Compare(left, op, right):
                is_a_price = self._is_its_price(left) or self._is_its_price(right)
                return t.Compare(self._scaled(left, is_a_price), op, self._scaled(right, is_a_price))
        return own

    def _scaled(self, own: t.Operand, is_a_price: bool) -> t.Operand:
        """Numbers alone are a price where they stand beside one. With a term among them, the term decides."""
        if isinstance(own, t.Amount) and is_a_price:
            return self.amount(own)
        if not isinstance(own, t.Arithmetic | t.Call):
            return own
        has_terms = any(t.operand_terms(own))
        if isinstance(own, t.Call):
            are_prices = self._is_its_price(own) if has_terms else is_a_price
            return evolve(own, arguments=tuple(self._scaled(each, are_prices) for each in own.arguments))
        if own.op in "+-":
            left = right = self._is_its_price(own) if has_terms else is_a_price
        else:
            is_on_the_right = own.op == "*" and measure(own.left) == t.Measure.PERCENT
            left, right = (is_a_price and not has_terms and each for each in (not is_on_the_right, is_on_the_right))
        return t.Arithmetic(self._scaled(own.left, left), own.op, self._scaled(own.right, right))

    def _is_its_price(self, side: t.Operand) -> bool:
        if measure(side) != t.Measure.PRICE:
            return False
        if isinstance(side, t.Arithmetic):
            return self._is_its_price(side.left) or self._is_its_price(side.right)
        if isinstance(side, t.Call):
            return any(map(self._is_its_price, side.arguments))
        return isinstance(side, t.Series) and self.symbol_of(side.term) == self.symbol

    def symbol_of(self, term: t.Term) -> str:
        is_of_the_signal = t.meaning(t.moving(term)).source == t.Source.SIGNAL or term.name in OF_THE_SIGNAL
        return term.symbol or (self.signal if is_of_the_signal else self.traded or self.signal)
