"""Open the feed and the broker that a pod names, by their rows in pods/brokers.py."""

from collections.abc import Collection
from contextlib import suppress
from importlib.metadata import entry_points
from typing import Any

from kestrel.pods.brokers import BROKERS, FEEDS
from kestrel.pods.live_settings import Live
from kestrel.user import secrets
from kestrel_actors.feed.market_clock import Witness
from kestrel_actors.feed.source import Lost, Source
from kestrel_actors.runfile.bus_file import Failure
from kestrel_actors.venue.broker import AccountSummary, Broker, Declined, Login, Unanswered
from kestrel_actors.venue.rate_limit import answered
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import Ns
from kestrel_runtime.spec import Account


def has_keys(feed: str) -> bool:
    row = BROKERS[FEEDS[feed].broker or ""]
    return any(all(map(secrets.secret, names)) for names in (row.paper_keys, row.live_keys))


def open_source(live: Live) -> Source:
    if not (feed := FEEDS[live.feed]).connect:
        source: Source = _installed("kestrel.feeds", live.feed)(live.gateway)
        return source
    row = BROKERS[feed.broker or ""]
    has_paper_key = all(map(secrets.secret, row.paper_keys))
    uses_live_key = any(map(secrets.secret, row.live_keys[:1])) and (live.mode == "live" or not has_paper_key)
    return feed.connect(list(map(_secret, row.live_keys if uses_live_key else row.paper_keys)))


def open_broker(live: Live, account: Account) -> Broker:
    def keys() -> tuple[str, ...]:
        row = BROKERS[account.broker]
        return tuple(map(_secret, row.live_keys if live.mode == "live" else row.paper_keys))

    login = Login(account.id, live.mode == "live", keys, live.gateway)
    broker: Broker = _installed("kestrel.brokers", account.broker)(login)
    return broker


def witness(live: Live, source: Source, broker: Broker | None) -> Witness | None:
    """Who can be asked for the time."""
    if not (keeper := source if FEEDS[live.feed].tells_time else broker):
        return None

    async def ask() -> Ns | None:
        with suppress(Declined, Unanswered):
            return await answered(keeper.time)
        return None

    return ask


async def market_time(ask: Witness | None, source: Source, symbols: Collection[str]) -> Ns | None:
    """A start on a wrong clock could close the day, and that cannot be undone. So it is worth a few tries."""
    told = await ask() if ask else None
    if not told and source.has_snapshots:
        with suppress(Lost):
            told = await source.time(symbols)
    return told or (await ask() if ask else None)


async def identify(broker: Broker, live: Live, account: Account) -> AccountSummary:
    """The account must be the one that is named, and of the kind that the mode says."""
    try:
        summary = await answered(broker.statement)
    except (Declined, Unanswered) as error:
        hint = "Check the key, or that the Gateway is logged in. Nothing was sent."
        raise Failure("broker_down", f"the account cannot be read: {error}", hint) from None
    if summary.account != account.id:
        reason = f"the pod names the account {account.id}, and this login has {summary.account}"
        raise KestrelError("wrong_account", reason, "Correct the pod's account, or the login.")
    if summary.is_live != (live.mode == "live"):
        reason = f"the mode is {live.mode}, and {account.id} is a {'live' if summary.is_live else 'paper'} account"
        raise KestrelError("wrong_account", reason, "Name an account of the mode's kind.")
    return summary


def _installed(group: str, name: str) -> Any:
    for found in entry_points(group=group, name=name):
        return found.load()
    hint = "From a checkout of Kestrel: pip install ./brokers"
    raise KestrelError("no_broker", f"{name} needs kestrel-brokers, which is not installed", hint)


def _secret(name: str) -> str:
    if not (value := secrets.secret(name)):
        raise KestrelError("no_key", f"{name} is not set", f"Run `kestrel secrets set {name}`.")
    return value
