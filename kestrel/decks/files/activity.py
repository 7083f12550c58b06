"""What one row of a statement did to the shares and the cash."""

import re
from enum import Enum, auto
from typing import Literal

from attrs import evolve, frozen

from kestrel.decks.files import moments
from kestrel.decks.files.assets import Asset, asset, cost_of, name_of, rounding, symbol_of
from kestrel.decks.files.sheet import SheetRow
from kestrel_runtime.base.units import CENT, ONE, Micro, Usd, decimal, dollars
from kestrel_runtime.deck.events import Activity

HIDDEN_FEE = 50 * ONE
"""Where a file has no column for fees, a trade may cost this much more than its shares, or 3% if that is more."""

_SIDE = re.compile(
    r"(?i)(you |market |limit )?((?P<buy>buy|bought|bot|purchased?|bto|btc|b$)|sell|sold|sld|sale|sto|stc|s$)\b"
)
_SAYS_NOTHING = re.compile(r"(?i)|trades?|trnt|fill|stocks?|equity|etf|cash|margin|exchtrade|\d")
_CANCEL = re.compile(r"(?i)cancel|\(ca\.\)|\b[bs]?cxl\b")
_INCOME = re.compile(r"(?i)\b([cm]?div|dividends?|int|interest|gains?|distribution|in lieu)\b")
_REINVEST = re.compile(r"(?i)\b(reinv|drip\b)")
_REINVESTED = re.compile(r"(?i)dividend reinv|\breinv\w* (price|amt|shrs|at|@)")
_WITHIN_CASH = re.compile(r"(?i)\b(sweep|core|exchange|redemption)\b")
_BANK_SWEEP = re.compile(r"(?i)(deposit|withdrawal)\b.*(deposit progr|preferred deposit|\brasp\b)")
_RESHAPES = re.compile(
    r"(?i)\b(split|merger|spin-?off|reorg\w*|name change|tender\w*|corp(orate)? actions?|spl|spr|mrgs)\b"
)
_SHORT = re.compile(r"(?i)\b((sell|sold) short|short (sale|sell)|to cover|short cover)\b")
_OPENS_OR_CLOSES = re.compile(r"(?i)\b(to (open|close)|[bs]t[oc]|oexp|oasgn|oexcs)\b")
_DELIVERS = re.compile(r"(?i)assign|exercis|oasgn|oexcs")
_EXPIRES = re.compile(r"(?i)expir|oexp")
_PAYS_OUT = re.compile(r"(?i)redemption|redeem|matur|interest|principal")


class Role(Enum):
    """How a row depends on others."""

    NONE = auto()
    CANCELS = auto()
    REVERSES = auto()
    """It looks like a cancel, but does not say that it is one."""
    DELIVERS = auto()
    """An option that became shares."""


@frozen
class ActivityReading:
    row: SheetRow
    activity: Activity
    words: str
    role: Role = Role.NONE
    why: str = ""
    """Why it is not read, or not wholly."""

    def unread(self, why: str) -> "ActivityReading":
        activity = evolve(self.activity, kind="unread", price=0, cash=0, words=self.words)
        return evolve(self, activity=activity, role=Role.NONE, why=why)

    def does(self, kind: Literal["buy", "sell", "reinvest"], price: Usd, cash: Usd) -> "ActivityReading":
        return evolve(self, activity=evolve(self.activity, kind=kind, price=price, cash=cash))

    def moves(self, cash: Usd | None, role: Role = Role.NONE) -> "ActivityReading":
        if cash is None:
            return self.unread("it has no amount")
        return evolve(self, activity=evolve(self.activity, kind="cash", qty=0, price=0, cash=cash), role=role)


@frozen
class Signs:
    """Whether any in the file is negative. If none is, a positive one says nothing."""

    quantities: bool
    amounts: bool


@frozen
class Figures:
    qty: Micro
    price: Usd
    fees: Usd
    net: Usd | None


def words_of(row: SheetRow) -> str:
    """What the file calls it, less the security's name, which may have any word in it."""
    said = [row.text(each) for each in ("side", "action", "type")] + [row.table.section]
    words = next((each for each in said if not _SAYS_NOTHING.fullmatch(each)), "")
    if _SIDE.match(row.text("action")):
        words = row.text("action")
    memo, name = row.text("memo"), row.text("description")
    if not row.text("action") and not row.text("side") and _leads_with_a_verb(memo) and not _SIDE.match(words):
        words = memo if row.table.section in ("", "Trades") else words
    if words != name and len(name) > 3 and (place := words.find(name[:12])) > 0:
        words = words[:place]
    return words[:60].strip()


def quantity_of(row: SheetRow) -> Micro:
    """Shares that a reinvestment gained may be given only in words, and shares that left may end in S."""
    if said := re.search(r"REINV SHRS? +([\d,]*\.?\d+)", row.text("memo") or row.text("description")):
        return row.parse("quantity", said[1])
    cell = row.text("filled" if row.table.has("filled") else "quantity")
    return row.parse("quantity", re.sub(r"^([\d.,]+)S$", r"-\1", cell)) if cell else 0


def read(row: SheetRow, signs: Signs) -> ActivityReading | None:
    """None if it only moves money between cash and a money fund."""
    words, figures = words_of(row), _figures(row)
    reading = ActivityReading(row, _blank(row, figures), words)
    kind = asset(row, figures.qty, figures.price, figures.net)
    if kind is Asset.SHARES and _OPENS_OR_CLOSES.search(words) and not _as_shares(figures):
        kind = Asset.OPTION
    if kind is Asset.FOREIGN:
        # Dollars that are changed for another currency are counted in the quantity.
        return reading.moves(figures.qty - figures.fees)
    if kind is Asset.CASH or words.lower().startswith("sweep"):
        return _in_cash(reading, figures, signs)
    is_aside = not figures.qty and re.search(r"(?i)\b(fee|lieu)\b", words)
    if _RESHAPES.search(words) and not (_SIDE.match(words) or _CANCEL.search(words) or is_aside):
        return reading.unread("it may have changed the shares")
    if kind is Asset.SHARES:
        return _in_shares(reading, figures, signs)
    return _in_others(reading, kind, figures, signs)


def _in_cash(reading: ActivityReading, figures: Figures, signs: Signs) -> ActivityReading | None:
    words = reading.words
    if _INCOME.search(words) and (figures.net or 0) > 0 and not _SIDE.match(words):
        return reading.moves(figures.net)
    is_swept = _WITHIN_CASH.search(words) or _BANK_SWEEP.match(f"{words} {reading.row.text('description')}")
    if is_swept or _SIDE.match(words) or _REINVEST.search(words):
        return None
    if figures.qty and (not words or _INCOME.search(words) or _CANCEL.search(words)):
        return None
    if figures.qty and figures.qty * (figures.net or 0) <= 0:
        return reading.unread("it does not say what became of the money")
    return _only_cash(reading, figures, signs)


def _in_shares(reading: ActivityReading, figures: Figures, signs: Signs) -> ActivityReading:
    row, words, qty, net = reading.row, reading.words, figures.qty, figures.net
    side, codes = _SIDE.match(words), row.text("code").split(";")
    if not qty:
        buys_shares = _REINVEST.search(words) and not _INCOME.search(words) and "program" not in words.lower()
        if side or buys_shares or not words or _CANCEL.search(words) or _DELIVERS.search(words):
            return reading.unread("it has no quantity")
        return _only_cash(reading, figures, signs)
    pays_to_sell = side and not side["buy"] and qty > 0 and (net or 0) < -figures.fees
    if _CANCEL.search(words) or "Ca" in codes or pays_to_sell:
        return evolve(reading.does("sell", figures.price, net or 0), role=Role.CANCELS)
    if _SHORT.search(words):
        return reading.unread("a deck counts no short position")
    is_income = _INCOME.search(words) and not side
    hinted = _REINVESTED.search(f"{row.text('memo')} {row.text('description')}") or "R" in codes
    buys = side["buy"] if side else not words
    if qty > 0 and (_REINVEST.search(words) or (hinted and (buys or is_income)) or (is_income and (net or 0) < 0)):
        return _reinvestment(reading, figures)
    if side:
        if side["buy"] and qty < 0:
            return evolve(reading.does("sell", figures.price, net or 0), role=Role.REVERSES)
        return _trade(reading, "buy" if side["buy"] else "sell", figures)
    if re.fullmatch(r"(?i)cdiv|.*(cash|qualified) div.*", words):
        return _only_cash(reading, figures, signs)
    if words or any(row.table.has(each) and not row.text(each) for each in ("side", "action")):
        return reading.unread("it moves shares, and is not a trade")
    if qty < 0 or (net or 0) < 0 or signs.quantities or row.table.section:
        return _trade(reading, "sell" if qty < 0 else "buy", figures)
    if net and signs.amounts:
        return _trade(reading, "sell", figures)
    raise row.error("nothing says whether this is a buy or a sale", "Name the column that says it Side.")


def _in_others(reading: ActivityReading, kind: Asset, figures: Figures, signs: Signs) -> ActivityReading:
    """Options, bonds, and rows that name no security."""
    words, net = reading.words, figures.net
    side = _SIDE.match(words)
    if kind is Asset.OPTION and not net and _DELIVERS.search(words):
        return reading.moves(0, Role.DELIVERS)
    if _DELIVERS.search(words) and symbol_of(name_of(reading.row)) and _as_shares(figures):
        return reading.unread("it may have changed the shares")
    if kind is Asset.OPTION and _EXPIRES.search(words):
        return reading.moves(net or 0)
    if not figures.qty:
        return _only_cash(reading, figures, signs)
    if kind is Asset.OTHER and not name_of(reading.row) and figures.price != ONE:
        return reading.unread("it has no symbol")
    if not (side or not words or any(each.search(words) for each in (_PAYS_OUT, _REINVEST, _CANCEL, _DELIVERS))):
        return reading.unread("it moves a security, and is not a trade")
    is_unsigned_cost = side and side["buy"] and figures.qty > 0 and not _CANCEL.search(words)
    if kind is Asset.OTHER:
        reading = evolve(reading, why=f"it is {kind}, so only its cash is counted")
    return reading.moves(-abs(net) if net and is_unsigned_cost else net)


def _only_cash(reading: ActivityReading, figures: Figures, signs: Signs) -> ActivityReading:
    net = figures.net if figures.net is not None else -figures.fees or None
    if (net or 0) > 0 and not signs.amounts and re.fullmatch(r"(?i)withdraw\w*|(\w+ )?(fees?|tax)", reading.words):
        return reading.unread("its amount is not negative")
    return reading.moves(net)


def _trade(reading: ActivityReading, side: Literal["buy", "sell"], figures: Figures) -> ActivityReading:
    row, qty, net, fees = reading.row, abs(figures.qty), figures.net, figures.fees
    sign = -1 if side == "buy" else 1
    price = figures.price or ((abs(net) + sign * fees) * ONE // qty if net else 0)
    if price <= 0:
        return reading.unread("it has no price")
    gross = cost_of(qty, price)
    expected = sign * gross - fees
    if not net:
        return reading.does(side, price, expected)
    # Some files give amounts no sign, and some give them before the fees.
    cash = abs(net) if expected > 0 else -abs(net)
    if abs(abs(net) - gross) < CENT <= abs(abs(net) - abs(expected)):
        cash -= fees
    shows_fees = any(map(row.table.has, ("fees", "commission", "charge")))
    hidden = 0 if shows_fees else max(HIDDEN_FEE, gross * 3 // 100)
    if not -rounding(qty, price) - hidden <= cash - expected <= rounding(qty, price):
        trade = f"{decimal(qty)} {reading.activity.symbol} at {decimal(price, 2)} with {dollars(fees)} of fees"
        reason = f"{trade} is {dollars(expected)}, but its amount is {dollars(net)}"
        raise row.error(reason, "Correct the row, or export the statement again.")
    return reading.does(side, price, cash)


def _reinvestment(reading: ActivityReading, figures: Figures) -> ActivityReading:
    row = reading.row
    if "share(s)" in reading.words.lower() and not figures.net:
        # The debit is a row of its own, and the price is given only in words.
        said = re.search(r"REINV PRICE +\$? ?([\d,]*\.?\d+)", row.text("memo") or row.text("description"))
        return reading.does("reinvest", row.parse("price", said[1]) if said else figures.price, 0)
    bought = _trade(reading, "buy", figures).activity
    return reading.does("reinvest", bought.price, bought.cash)


def _blank(row: SheetRow, figures: Figures) -> Activity:
    """Its when, what and whose. "A as of B" happened on B, and was booked on A."""
    (*later, day), clock = re.split(r"(?i) as of ", row.text("date")), row.text("time")
    posted = moments.required(row, later[0]).day if later else None
    if moments.moment(clock):
        timed = moments.required(row, clock)
        dated = moments.required(row, day) if day else timed
    else:
        dated = timed = moments.required(row, f"{day} {clock}".strip() or row.text("settled"))
    name = name_of(row)
    said = re.match(r"([A-Z]{1,6}(?:[ .][A-Z])?) ?(\([A-Z]{2}\w{10}\)|Cash Div|Payment in)", row.text("memo"))
    if said and not row.table.has("symbol"):
        name = said[1]
    symbol = symbol_of(name) or name[:40]
    return Activity(dated.day, "unread", symbol, abs(figures.qty), ts=timed.start, account=row.account, posted=posted)


def _figures(row: SheetRow) -> Figures:
    fees = sum(abs(row.number(each) or 0) for each in ("fees", "commission", "taxes"))
    # Beside the proceeds a charge has a sign, and may be a rebate.
    charge = row.number("charge") or 0
    fees += -charge if row.table.has("gross") else abs(charge)
    net, gross = row.number("amount"), row.number("gross")
    net = gross - fees if net is None and gross is not None else net
    return Figures(quantity_of(row), abs(row.number("fill price") or row.number("price") or 0), fees, net)


def _as_shares(figures: Figures) -> bool:
    return bool(figures.net) and abs(figures.net or 0) < 2 * cost_of(figures.qty, figures.price) + figures.fees


def _leads_with_a_verb(memo: str) -> bool:
    verbs = r"reinvest|(foreign |stock )?dividend|(bank )?interest|deposit|withdrawal|redemption|transfer|cancel|option"
    return bool(_SIDE.match(memo) or re.match(rf"(?i){verbs}", memo) or _RESHAPES.search(memo[:20]))
