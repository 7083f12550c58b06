"""The Gate's dealings with whoever is overseeing it. Looks change nothing, and acts wait for a pause in the core."""

from collections import deque
from collections.abc import Iterable

from attrs import evolve

from kestrel_actors.door import protocol as r
from kestrel_actors.gate.pacer import Pacer
from kestrel_actors.messages import OverseerRequest
from kestrel_runtime.base.refusal import KestrelError, suggest
from kestrel_runtime.base.units import Ns
from kestrel_runtime.core.core import Core
from kestrel_runtime.core.live import LiveCore, run_id
from kestrel_runtime.core.replay import RecordedAct, perform
from kestrel_runtime.frames.compose import FrameRequest, compose, spectate
from kestrel_runtime.frames.views import built_in_views
from kestrel_runtime.market import calendar
from kestrel_runtime.oversight.build import oversee
from kestrel_runtime.oversight.close_progress import progress
from kestrel_runtime.oversight.model import Pace
from kestrel_runtime.oversight.timeline import Timeline
from kestrel_runtime.oversight.worst_case import weigh
from kestrel_runtime.spec import OWNER, Tier

MAX_CHAT, MAX_WAITING, FASTEST = 2000, 64, 100_000
NO_MODEL = (
    'To talk with one, add strategist = "anthropic:claude-opus-5-5" or watcher = "ollama:qwen3:4b" to the Book in the '
    "pod file. `kestrel doctor` says what else is needed."
)


class OverseerRequests:
    def __init__(
        self, core: Core, speed: int | None, start: Ns = 0, recorded: Iterable[RecordedAct] | None = None
    ) -> None:
        """With `recorded` acts it shows a past run, and takes no new ones."""
        self._core, self._journal, self._story = core, core.keep_journal(), Timeline(core.ctx)
        self.pacer = Pacer([calendar.session_by(each.day) for each in core.pod.tape.days], speed, start)
        self.replaying, self._recorded = recorded is not None, deque(recorded or ())
        self.held = self.ended = False
        self._waiting: deque[OverseerRequest] = deque()

    def stop(self) -> Ns | None:
        """Where the core must next pause."""
        now = self._core.ctx.now
        stops = [
            self.pacer.limit(now),
            self._recorded[0].ts if self._recorded else None,
            now if self._waiting else None,
        ]
        return min((each for each in stops if each is not None), default=None)

    def act(self) -> OverseerRequest | bool:
        """At a pause, carry out one act. Returns who is owed an answer once it is written, or whether there was one."""
        now = self._core.ctx.now
        if self._recorded and self._recorded[0].ts <= now:
            perform(self._core, self._recorded.popleft())
            return True
        if not self._waiting:
            return False
        match (asked := self._waiting.popleft()).request:
            case r.Say(book, tier, text):
                self._story.outcomes[None] = []
                perform(self._core, RecordedAct(now, OWNER, book, text, Tier(tier)))
            case r.Do(text, weighed, signature):
                if weighed is not None and (now_weighs := self._weigh(text)) not in (weighed, ()):
                    asked.answer(r.Response(text=now_weighs, error="Its terms have changed. Nothing was sent."))
                    return True
                perform(self._core, RecordedAct(now, OWNER, None, text, signature=signature))
        return asked

    def _weigh(self, text: str) -> tuple[str, ...]:
        try:
            return tuple(weigh(self._core.ctx, text))
        except KestrelError:
            return ()  # it does not parse, so none of it will act

    def done(self, asked: OverseerRequest) -> None:
        asked.answer(r.Response(lines=tuple(self._story.outcomes[None]), closes=tuple(self._story.closes)))

    def end(self) -> None:
        self.ended = True
        while self._waiting:
            self.attend(self._waiting.popleft())

    def attend(self, asked: OverseerRequest) -> None:
        try:
            if response := self._respond(asked):
                asked.answer(response)
        except KestrelError as error:
            asked.answer(r.Response(error=f"{error.reason}. {error.hint}"))
        except Exception as error:  # a fault in looking must not disturb the Pod
            asked.answer(r.Response(error=f"Kestrel could not answer: {type(error).__name__}: {error}"))

    def _respond(self, asked: OverseerRequest) -> r.Response | None:
        ctx, pacer = self._core.ctx, self.pacer
        match asked.request:
            case r.Oversee(books):
                state = "ended" if self.ended else "paused" if pacer.paused else "waiting" if self.held else "running"
                return r.Response(oversee(ctx, self._story, Pace(state, pacer.speed, self.replaying), books))
            case r.Show() as show:
                return r.Response(text=tuple(self._show(show).split("\n")))
            case r.Outcome(wake):
                lines = self._story.outcomes.get(wake)
                shut = not ctx.market.session.open <= self._story.landed.get(wake, 0) < ctx.market.session.close
                return r.Response(
                    lines=None
                    if lines is None
                    else tuple(
                        evolve(each, detail="") if each.kind not in ("refusal", "alert") else each for each in lines
                    ),
                    text=("market closed",) if shut else (),
                )
            case r.Follow(closes):
                return r.Response(progress=tuple(progress(ctx, each) for each in closes))
            case r.Weigh(text):
                self._check_open()
                return r.Response(text=tuple(weigh(ctx, text)), signing=self._signing())
            case r.SetPace() if isinstance(self._core, LiveCore):
                return r.Response()
            case r.SetPace(paused, speed, step):
                pacer.step(ctx.now) if step else pacer.set(ctx.now, paused, speed and min(max(speed, 1), FASTEST))
                return r.Response()
            case r.Say() as say:
                self._check_chat(say)
        self._check_open()
        self._waiting.append(asked)
        return None

    def _signing(self) -> r.Signing | None:
        core, pod = self._core, self._core.pod
        return (
            r.Signing(*pod.owner, run_id(core.header), pod.signed) if pod.owner and isinstance(core, LiveCore) else None
        )

    def _show(self, show: r.Show) -> str:
        ctx, books = self._core.ctx, self._core.pod.books
        if show.symbol:
            _known("symbol on the tape", show.symbol, ctx.pod.tape.underlyings)
            return spectate(ctx, show.symbol, show.dte).text
        _known("Book", show.book, books)
        _known("View", view := show.view or "overview", [*built_in_views(), *ctx.guidance.of(show.book).views])
        return compose(ctx, self._journal, FrameRequest(books[show.book], view))[0].text

    def _check_open(self) -> None:
        if self.replaying or self.ended:
            raise KestrelError(
                "read_only",
                "this is a past run" if self.replaying else "the run has ended",
                "It can only be looked at.",
            )
        if len(self._waiting) >= MAX_WAITING:
            raise KestrelError("too_many", f"{MAX_WAITING} acts are waiting", "Let them land first.")

    def _check_chat(self, say: r.Say) -> None:
        if (say.book, say.tier) not in self._core.pod.spec.seats:
            raise KestrelError("no_model", f"{say.book or 'The Pod'} has no {say.tier}", NO_MODEL)
        if not 0 < len(say.text.strip()) <= MAX_CHAT:
            raise KestrelError("bad_value", f"a message has 1 to {MAX_CHAT:,} characters", "Nothing was sent.")


def _known(what: str, name: str, names: Iterable[str]) -> None:
    if name not in (names := list(names)):
        raise KestrelError("unknown_name", f"there is no {what} called {name}", suggest(name, names))
