"""What the cards say of triggers."""

from kestrel_runtime.lang.terms import CARD_LINES, PLAN_FACTS
from kestrel_runtime.spec import Tier

OPENING = """\
trigger: compare with > >= < <= crosses above, crosses below; join with AND OR NOT ( ); X held 2m; X within 5m. \
Unknown never fires."""
FACTS = f"plan(x).<{'|'.join(PLAN_FACTS)}>, plan(x).short.delta etc"
CLOSING = """\
gain, loss: 0.50 is $50 a contract. short.delta: 0-100. entry is spot; entry.LOD, entry.iv: as at the fill. \
Bars are finished, but rsi(2, 1d, forming) has today's. close(2, 1d): 2nd last. iv(25d P, 30dte).
Terms take + - * / ( ), abs min max round(spot, 5), was(iv, 30m) was(spot, 10:00|2d). \
Own series: zscore < -2, NOT fomc, until(earnings) < 2, since(fomc)"""

# A Watcher is small and is called often, so it is shown only the commonest terms.
WATCHER_TERMS = """\
prices: spot open prev-close prev-high prev-low HOD LOD VWAP high(15m) low(15m) or-high(15m) or-low(15m) ema(9, 5m) \
VIX.spot, and after a fill entry peak trough; offsets: VWAP - 0.5, open + 0.3%
percents: move(5m) velocity(5m) iv, as in iv > 25% or velocity(1m) > p99
also: dte, position, pnl (in R), plan(x).pnl; alone: plan(x).fired plan(x).filled plan(x).done shock T-10, \
time >= 10:30, day mon,wed, phase <open|mid|close>"""


def trigger_card(tier: Tier | None) -> str:
    if tier == Tier.WATCHER:
        return f"{OPENING}\n{WATCHER_TERMS}"
    lines = (line.format(" ".join(x + word.forms[0] for x, word in own.items())) for line, own in CARD_LINES.items())
    return "\n".join([OPENING, *lines, FACTS, CLOSING])
