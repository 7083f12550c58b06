"""Today's market with no trading: the watchlist, and recording."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import trio

from kestrel.live import registry, warm_up
from kestrel.live.run import Options, run_live
from kestrel.pods.live_settings import Live
from kestrel.pods.pod_file import PodFile, idle_pod
from kestrel.results.result import Result
from kestrel_actors.feed.source import Lost
from kestrel_actors.pod import Overseer
from kestrel_actors.runfile.bus_file import Failure
from kestrel_actors.support import clock
from kestrel_runtime.core.live import LiveCore
from kestrel_runtime.frames.model import Frame
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Batch
from kestrel_runtime.market.tick_log import Ticks
from kestrel_runtime.oversight.inspector import Inspector

WATCHLIST = ("SPY", "QQQ", "IWM")
FREE = "alpaca-free"


def has_key() -> bool:
    return registry.has_keys(FREE)


def frames() -> list[Frame]:
    """As of the latest minute. It takes none of the feed's connections, which a running Pod needs."""

    async def fetch() -> Ticks:
        source = registry.open_source(live)
        try:
            return await warm_up.history(source, spec, now)
        except Lost as error:
            raise Failure("feed_down", f"the feed cannot be read: {error}", "Check its key.") from None
        finally:
            await source.close()

    file, live = _idle(Path("watchlist"), WATCHLIST, FREE)
    spec, now = live.applied_to(file.spec), clock.now()
    if now < (today := calendar.session_for(now)).open:
        now = calendar.sessions_later(today.day, -1).close
    core = LiveCore(spec, warm_up.expected(spec, FREE, now))
    core.start([], lambda day: Batch(day, now, {}, {}), Ticks.of(()), now)
    core.warm(trio.run(fetch))
    return list(map(core.attach(Inspector).spectate, WATCHLIST))


def watch(screen: Overseer) -> None:
    with TemporaryDirectory() as folder:
        file, live = _idle(Path(folder, "watchlist"), WATCHLIST, FREE)
        run_live(file, live, Options(screen=screen, ends_with_screen=True))


def record(symbols: Sequence[str], feed: str, port: int, options: Options) -> Result:
    with TemporaryDirectory() as folder:
        return run_live(*_idle(Path(folder, "recording"), symbols, feed, port), options)


def _idle(path: Path, symbols: Sequence[str], feed: str, port: int | None = None) -> tuple[PodFile, Live]:
    file = idle_pod(path, symbols, feed, port)
    return file, file.live or Live("paper", feed)
