"""The pages, and what their forms do."""

import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from attrs import evolve, field, frozen
from markupsafe import Markup
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from kestrel.decks.service import DeckService
from kestrel.web import templating
from kestrel.web.guard import Denied, Guard, Login
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.deck.ledger import TYPES
from kestrel_runtime.spec import Author, Tier

HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
A_PAGE = 100
OWN_PATH = re.compile(r"/(proposals/\d{1,9}|portfolio|watches|ledger)?")
NOT_DONE = "You had been logged out, so what you just asked for was NOT done."

_templates = templating.environment("kestrel.decks.web")
_STYLE = Markup(templating.STYLE + Path(__file__).with_name("deck.css").read_text("utf-8"))


@frozen
class Visit:
    request: Request
    pinned: dict[str, str]
    """The owners' keys."""
    session: Login
    form: dict[str, str] = field(factory=dict)
    problem: str | None = None
    status: int = 200


Handler = Callable[[Visit], Awaitable[Response]]


def make_app(service: DeckService, origins: list[str]) -> Starlette:
    site = _Site(service, Guard(origins))
    routes = [
        Route("/", site.guarded(site.queue)),
        Route("/proposals/{number:int}", site.guarded(site.proposal, site.sign), methods=["GET", "POST"]),
        Route("/portfolio", site.guarded(site.portfolio)),
        Route("/watches", site.guarded(site.watches, site.change_watches), methods=["GET", "POST"]),
        Route("/ledger", site.guarded(site.ledger)),
        Route("/logout", site.guarded(site.queue, site.log_out), methods=["POST"]),
        Route("/login", site.guarded(None), methods=["GET", "POST"]),
    ]
    return Starlette(routes=routes)


def _go(path: str, **query: object) -> Response:
    given = urlencode({name: value for name, value in query.items() if value})
    return RedirectResponse(f"{path}?{given}" if given else path, 303)


def _told(error: Denied | KestrelError) -> tuple[str, int]:
    if isinstance(error, Denied):
        return error.reason, error.status
    return f"{templating.sentence(error.reason)} {error.hint}", 400 if error.exit_code == 2 else 500


class _Site:
    def __init__(self, service: DeckService, guard: Guard) -> None:
        self._service, self._guard = service, guard

    def guarded(self, show: Handler | None, act: Handler | None = None) -> Callable[[Request], Awaitable[Response]]:
        async def respond(request: Request) -> Response:
            session = None
            try:
                self._guard.check(request)
                pinned = {name: each["key"] for name, each in (await self._service.owners())["owners"].items()}
                if not show:
                    response = await self._log_in(request, pinned)
                elif (found := self._guard.session(request)) and pinned.get(found.owner) == found.key:
                    response = await self._serve(Visit(request, pinned, session := found), show, act)
                elif request.method == "POST" and OWN_PATH.fullmatch(request.url.path):
                    response = _go("/login", next=request.url.path, undone=1)
                else:
                    response = _go("/login")
            except (Denied, KestrelError) as error:
                response = self._render("problem", session, *_told(error))
            response.headers.update(HEADERS)
            return response

        return respond

    async def _serve(self, visit: Visit, show: Handler, act: Handler | None) -> Response:
        """A form that fails comes back, with the reason and what was typed."""
        if not act or visit.request.method != "POST":
            undone = f"{NOT_DONE} Do it again below." if visit.request.query_params.get("undone") else None
            return await show(evolve(visit, problem=undone))
        try:
            return await act(visit := evolve(visit, form=await self._guard.form(visit.request, visit.session)))
        except (Denied, KestrelError) as error:
            problem, status = _told(error)
            return await show(evolve(visit, problem=problem, status=status))

    def _render(self, page: str, session: Login | None, problem: str | None, code: int, /, **values: Any) -> Response:
        shared = {"deck": self._service.file.settings.name, "page": page, "session": session, "problem": problem}
        template = _templates.get_template(f"{page}.html")
        return HTMLResponse(template.render({"live": True, "style": _STYLE, **shared, **values}), code)

    def _show(self, page: str, visit: Visit, /, **values: Any) -> Response:
        return self._render(page, visit.session, visit.problem, visit.status, **values)

    async def _log_in(self, request: Request, pinned: dict[str, str]) -> Response:
        wanted, undone = request.query_params.get("next", ""), bool(request.query_params.get("undone"))
        if request.method != "POST":
            problem = f"{NOT_DONE} Log in, and do it again." if undone else None
            return self._render("login", None, problem, 200, has_owners=bool(pinned), owner="")
        form = await self._guard.form(request, None)
        name = form.get("owner", "").strip().lower()
        try:
            key = await self._guard.unlock(name, form.get("passphrase", ""), pinned)
        except Denied as denied:
            known = name if name in pinned else ""
            return self._render("login", None, *_told(denied), has_owners=bool(pinned), owner=known)
        response = _go(wanted, undone=int(undone)) if OWN_PATH.fullmatch(wanted) else _go("/")
        secure = request.headers["origin"].startswith("https:")
        response.set_cookie(self._guard.cookie, self._guard.admit(key), httponly=True, samesite="strict", secure=secure)
        return response

    async def log_out(self, visit: Visit) -> Response:
        self._guard.dismiss(visit.request)
        return _go("/login")

    async def queue(self, visit: Visit) -> Response:
        trouble, found = await self._service.trouble(), (await self._service.proposals())["proposals"]
        pending = [await self._service.proposal(each["id"]) for each in found if each["status"] == "pending"]
        decided = [each for each in found if each["status"] != "pending"][:10]
        live, people = all(each["live"] for each in (*pending, *decided)), await self._service.owners()
        waiting = [each for each in pending if visit.session.owner not in each["signed_by"]]
        lists = {"pending": pending, "waiting": waiting, "decided": decided, "trouble": trouble}
        return self._show("queue", visit, live=live, people=people, **lists)

    async def proposal(self, visit: Visit) -> Response:
        shown = await self._service.proposal(visit.request.path_params["number"])
        return self._show("proposal", visit, live=shown["live"], proposal=shown)

    async def sign(self, visit: Visit) -> Response:
        if (act := visit.form.get("act")) not in ("approve", "reject"):
            raise Denied(400, "Choose to approve or to reject.")
        number = visit.request.path_params["number"]
        key = await self._guard.unlock(visit.session.owner, visit.form.get("passphrase", ""), visit.pinned)
        try:
            await self._service.sign(key, "approve" if act == "approve" else "reject", number)
        except KestrelError as error:
            if error.code != "already_signed":  # as after a double tap
                raise
        return _go(f"/proposals/{number}")

    async def portfolio(self, visit: Visit) -> Response:
        return self._show("portfolio", visit, **await self._service.portfolio())

    async def watches(self, visit: Visit) -> Response:
        return self._show("watches", visit, typed=visit.form, **await self._service.watches())

    async def change_watches(self, visit: Visit) -> Response:
        form, owner = visit.form, Author(Tier.OWNER, visit.session.owner)
        if (act := form.get("act")) == "sweep":
            await self._service.sweep(owner)
        elif act in ("pause", "resume", "remove"):
            await self._service.change_watch(owner, form.get("name", ""), act)
        else:
            try:
                move = float(form.get("move", "").rstrip("% "))
            except ValueError:
                raise Denied(400, "A move is a number of percent, such as 2.5.") from None
            symbol, direction, note = (form.get(each, "") for each in ("symbol", "direction", "note"))
            await self._service.create_watch(owner, symbol, move, direction, note)
        return _go("/watches")

    async def ledger(self, visit: Visit) -> Response:
        query = visit.request.query_params
        show, before = query.get("show", ""), query.get("before", "")[:12]
        kind, start = show if show in TYPES else None, int(before) if before.isdecimal() else None
        found = await self._service.ledger(kind, show == "people", start, A_PAGE)
        return self._show("ledger", visit, types=TYPES, show=show, **found)
