"""The settings that take a pod from its tape to today's market."""

from datetime import date
from typing import Literal

from attrs import evolve, field, frozen

from kestrel.user.toml_table import TomlTable
from kestrel_runtime.market.contracts import INDEXES
from kestrel_runtime.spec import Account, PodSpec

KEYS = ("mode", "feed", "account", "gateway", "webhook", "heartbeat", "ex_dividend")
FEEDS = {"alpaca": "", "alpaca-free": "indicative", "ibkr": "", "tape": "recorded"}
"""And what each one's prices are, where they are not live."""
GATEWAY_PORTS = {"paper": 4002, "live": 4001}


@frozen
class Live:
    mode: Literal["paper", "live"]
    feed: str
    account: Account | None = None
    gateway: tuple[str, int, int] = ("127.0.0.1", GATEWAY_PORTS["paper"], 17)
    webhook: str | None = field(default=None, repr=False)
    ex_dividend: tuple[tuple[str, date], ...] = ()
    heartbeat: str | None = field(default=None, repr=False)

    def applied_to(self, spec: PodSpec) -> PodSpec:
        """A model cannot remember today, so it may know the date."""
        show_date = spec.show_date or self.feed != "tape"
        return evolve(spec, mode=self.mode, account=self.account, ex_dividend=self.ex_dividend, show_date=show_date)


def read_live(top: TomlTable, spec: PodSpec) -> Live | None:
    """A sim's are checked too, so that a slip shows before the day that it matters."""
    mode, account = top.choice("mode", ["sim", "paper", "live"]), top.text("account", '"U1234567"', r"[\w-]{1,64}")
    broker = spec.broker
    usual = "ibkr" if broker == "ibkr" else "alpaca" if mode == "live" else "alpaca-free"
    feed, gateway, dividends = top.choice("feed", FEEDS) or usual, top.table("gateway"), top.table("ex_dividend")
    gateway.only("host", "port", "client_id")
    address = (
        gateway.text("host", '"127.0.0.1"', r"[\w.:-]+") or "127.0.0.1",
        gateway.whole("port", GATEWAY_PORTS.get(mode, 4002), 1, 65535),
        gateway.whole("client_id", 17, 1, 2**30),
    )
    days = ((key.upper(), dividends.day(key, each)) for key in dividends.values for each in dividends.items(key))
    settings = address, top.webhook(), tuple(sorted(days)), top.webhook("heartbeat")
    if mode in (None, "sim"):
        return None
    if mode == "live":
        top.need("account", '"U1234567", the number of the account that it may trade')
    if account:
        top.need("broker", '"alpaca" or "ibkr"')
    if mode == "live" and FEEDS[feed]:
        raise top.error(
            "feed", f"{feed} gives {FEEDS[feed]} prices, which are not live", 'Use "alpaca" or "ibkr".', "not_live"
        )
    if feed == "tape" and account:
        raise top.error("account", "a broker cannot fill orders on a recorded tape", "Leave account out.")
    if feed.startswith("alpaca") and (indexes := INDEXES & set(spec.coverage)):
        raise top.error("feed", f"Alpaca gives no level for {min(indexes)}", 'Write feed = "ibkr".')
    return Live(mode, feed, Account(broker, account) if broker and account else None, *settings)
