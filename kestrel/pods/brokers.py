"""Every broker and feed that a pod may name. The code that sends orders is not here: it comes with kestrel-brokers."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from kestrel_runtime.base.units import MINUTE, Ns

if TYPE_CHECKING:
    from kestrel_actors.feed.source import Source

GATEWAY_PORTS = {"paper": 4002, "live": 4001}


class BrokerRow(NamedTuple):
    """Its name is also its entry point in `kestrel.brokers`."""

    title: str
    cutoff: Ns
    """How long before the close its customers must be out of what expires that day."""
    paper_feed: str
    live_feed: str
    paper_keys: tuple[str, ...] = ()
    live_keys: tuple[str, ...] = ()
    """The names of its secrets."""


class FeedRow(NamedTuple):
    broker: str | None
    """Whose keys or gateway it takes."""
    not_live: str
    """What its prices are, where they are not live."""
    has_indexes: bool
    connect: "Callable[[list[str]], Source] | None" = None
    """Given those keys. Without it, a broker's feed is an entry point in `kestrel.feeds`, and is given the gateway."""
    tells_time: bool = False
    """Whether it is asked for the time, in place of the broker."""


def _alpaca(is_free: bool) -> "Callable[[list[str]], Source]":
    def connect(keys: list[str]) -> "Source":
        from kestrel_actors.feed.alpaca import AlpacaData

        return AlpacaData(keys[0], keys[1], is_free=is_free)

    return connect


BROKERS = {
    "alpaca": BrokerRow(
        "Alpaca",
        65 * MINUTE,  # its forced sales are reported from 15:00, so its pods start closing five minutes before that
        paper_feed="alpaca-free",
        live_feed="alpaca",
        paper_keys=("APCA_API_KEY_ID", "APCA_API_SECRET_KEY"),
        live_keys=("APCA_LIVE_API_KEY_ID", "APCA_LIVE_API_SECRET_KEY"),
    ),
    "ibkr": BrokerRow("IBKR", 15 * MINUTE, paper_feed="ibkr", live_feed="ibkr"),
}
FEEDS = {
    "alpaca": FeedRow("alpaca", "", has_indexes=False, connect=_alpaca(is_free=False)),
    "alpaca-free": FeedRow("alpaca", "indicative", has_indexes=False, connect=_alpaca(is_free=True)),
    "ibkr": FeedRow("ibkr", "", has_indexes=True, tells_time=True),
    "tape": FeedRow(None, "recorded", has_indexes=True),
}
USUAL_BROKER = BROKERS["alpaca"]
"""Whose feed a pod takes when it names neither."""
