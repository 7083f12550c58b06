"""The pages, and what their forms do."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from markupsafe import Markup
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from kestrel import templating
from kestrel.decks.office import Office
from kestrel.web.guard import Denied, Guard, Session
from kestrel_runtime.refusal import KestrelError
from kestrel_runtime.spec import Author, Tier
from kestrel_runtime.supervision.ledger import TYPES

HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
A_PAGE = 100

Form = dict[str, str]
Handler = Callable[[Request, Session, Form], Awaitable[Response]]

_templates = templating.environment("kestrel.web")
_STYLE = Markup(templating.STYLE + Path(__file__).with_name("deck.css").read_text("utf-8"))


def make_app(office: Office, origins: list[str]) -> Starlette:
    site = _Site(office, Guard(origins))
    routes = {
        "GET /": site.queue,
        "GET /proposals/{number:int}": site.proposal,
        "POST /proposals/{number:int}": site.sign,
        "GET /portfolio": site.portfolio,
        "GET /watches": site.watches,
        "POST /watches": site.change_watches,
        "GET /ledger": site.ledger,
        "POST /logout": site.log_out,
    }
    guarded = [Route(key.split()[1], site.guarded(each), methods=key.split()[:1]) for key, each in routes.items()]
    return Starlette(routes=[*guarded, Route("/login", site.guarded(None), methods=["GET", "POST"])])


def _go(path: str) -> Response:
    return RedirectResponse(path, 303)


class _Site:
    def __init__(self, office: Office, guard: Guard) -> None:
        self._office, self._guard = office, guard

    def guarded(self, handler: Handler | None) -> Callable[[Request], Awaitable[Response]]:
        async def respond(request: Request) -> Response:
            session = None
            try:
                self._guard.check(request)
                pinned = {name: each["key"] for name, each in (await self._office.owners())["owners"].items()}
                if not handler:
                    response = await self._log_in(request, pinned)
                elif (found := self._guard.session(request)) and pinned.get(found.owner) == found.key:
                    session = found
                    form = await self._guard.form(request, session) if request.method == "POST" else {}
                    response = await handler(request, session, form)
                else:
                    response = _go("/login")
            except Denied as denied:
                response = self._render("problem", session, denied.status, problem=denied.reason)
            except KestrelError as error:
                problem = f"{error.reason[0].upper()}{error.reason[1:]}. {error.hint}"
                response = self._render("problem", session, 400 if error.exit_code == 2 else 500, problem=problem)
            response.headers.update(HEADERS)
            return response

        return respond

    def _render(
        self, page: str, session: Session | None, status: int = 200, live: bool = True, **values: Any
    ) -> Response:
        shared = {"deck": self._office.file.settings.name, "page": page, "session": session, "live": live}
        return HTMLResponse(_templates.get_template(f"{page}.html").render(style=_STYLE, **shared, **values), status)

    async def _log_in(self, request: Request, pinned: dict[str, str]) -> Response:
        if request.method != "POST":
            return self._render("login", None, has_owners=bool(pinned), problem=None)
        form = await self._guard.form(request, None)
        name = form.get("owner", "").strip().lower()
        try:
            key = await self._guard.unlock(name, form.get("passphrase", ""), pinned.get(name))
        except Denied as denied:
            return self._render("login", None, denied.status, has_owners=bool(pinned), problem=denied.reason)
        response, secure = _go("/"), request.headers["origin"].startswith("https:")
        response.set_cookie(self._guard.cookie, self._guard.admit(key), httponly=True, samesite="strict", secure=secure)
        return response

    async def log_out(self, request: Request, session: Session, form: Form) -> Response:
        self._guard.dismiss(request)
        return _go("/login")

    async def queue(self, request: Request, session: Session, form: Form) -> Response:
        found = (await self._office.proposals())["proposals"]
        pending = [await self._office.proposal(each["id"]) for each in found if each["status"] == "pending"]
        decided = [each for each in found if each["status"] != "pending"][:10]
        live, people = all(each["live"] for each in (*pending, *decided)), await self._office.owners()
        return self._render("queue", session, live=live, pending=pending, decided=decided, people=people)

    async def proposal(self, request: Request, session: Session, form: Form) -> Response:
        shown = await self._office.proposal(request.path_params["number"])
        return self._render("proposal", session, live=shown["live"], proposal=shown)

    async def sign(self, request: Request, session: Session, form: Form) -> Response:
        if (act := form.get("act")) not in ("approve", "reject"):
            raise Denied(400, "Choose to approve or to reject.")
        key = await self._guard.unlock(session.owner, form.get("passphrase", ""), session.key)
        await self._office.sign(key, "approve" if act == "approve" else "reject", request.path_params["number"])
        return _go(f"/proposals/{request.path_params['number']}")

    async def portfolio(self, request: Request, session: Session, form: Form) -> Response:
        return self._render("portfolio", session, **await self._office.portfolio())

    async def watches(self, request: Request, session: Session, form: Form) -> Response:
        return self._render("watches", session, **await self._office.watches())

    async def change_watches(self, request: Request, session: Session, form: Form) -> Response:
        owner, act = Author(Tier.OWNER, session.owner), form.get("act")
        if act == "sweep":
            await self._office.sweep(owner)
        elif act in ("pause", "resume", "remove"):
            await self._office.change_watch(owner, form.get("name", ""), act)
        else:
            try:
                move = float(form.get("move", "").rstrip("% "))
            except ValueError:
                raise Denied(400, "A move is a number of percent.") from None
            symbol, direction, note = (form.get(each, "") for each in ("symbol", "direction", "note"))
            await self._office.create_watch(owner, symbol, move, direction, note)
        return _go("/watches")

    async def ledger(self, request: Request, session: Session, form: Form) -> Response:
        show, before = request.query_params.get("show", ""), request.query_params.get("before", "")[:12]
        kind, start = show if show in TYPES else None, int(before) if before.isdecimal() else None
        found = await self._office.ledger(kind, show == "people", start, A_PAGE)
        return self._render("ledger", session, types=TYPES, show=show, **found)
