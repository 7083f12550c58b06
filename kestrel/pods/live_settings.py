"""The settings that take a pod from its tape to today's market."""

from collections.abc import Iterable
from datetime import date
from typing import Literal

from attrs import evolve, field, frozen

from kestrel.pods.brokers import BROKERS, FEEDS, GATEWAY_PORTS, USUAL_BROKER
from kestrel.pods.pod_schema import PodTable
from kestrel_runtime.market.contracts import INDEXES
from kestrel_runtime.spec import Account, PodSpec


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


def resolve_live(pod: PodTable, coverage: Iterable[str]) -> Live | None:
    if pod.mode == "sim":
        return None
    table, usual = pod.source, BROKERS[pod.broker] if pod.broker else USUAL_BROKER
    name = pod.feed or (usual.live_feed if pod.mode == "live" else usual.paper_feed)
    feed = FEEDS[name]
    if pod.mode == "live" and not pod.account:
        raise table.missing("account", '"U1234567", the number of the account that it may trade')
    if pod.account and not pod.broker:
        raise table.missing("broker", _either(BROKERS))
    if pod.mode == "live" and feed.not_live:
        hint = f"Use {_either(key for key, each in FEEDS.items() if not each.not_live)}."
        raise table.error("feed", f"{name} gives {feed.not_live} prices, which are not live", hint, "not_live")
    if pod.account and not feed.broker:
        raise table.error("account", "a broker cannot fill orders on a recorded tape", "Leave account out.")
    if feed.broker and not feed.has_indexes and (indexes := INDEXES & set(coverage)):
        hint = f"Write feed = {_either(key for key, each in FEEDS.items() if each.broker and each.has_indexes)}."
        raise table.error("feed", f"{BROKERS[feed.broker].title} gives no level for {min(indexes)}", hint)
    account = Account(pod.broker, pod.account) if pod.broker and pod.account else None
    gateway = pod.gateway.host, pod.gateway.port or GATEWAY_PORTS[pod.mode], pod.gateway.client_id
    ex_dividend = tuple(sorted((symbol.upper(), day) for symbol, days in pod.ex_dividend.items() for day in days))
    return Live(pod.mode, name, account, gateway, pod.webhook, ex_dividend, pod.heartbeat)


def _either(names: Iterable[str]) -> str:
    return " or ".join(f'"{each}"' for each in names)
