"""Fill a template. Every value is escaped, and the page may run no script but its own and fetch nothing."""

from base64 import b64encode
from datetime import datetime
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from kestrel_runtime.market.calendar import NEW_YORK
from kestrel_runtime.text import inert

STATIC = Path(__file__).parent / "static"


def _plain(value: object) -> object:
    """Text may not hide or reverse what is around it."""
    return "\n".join(map(inert, value.split("\n"))) if type(value) is str else value


def _money(amount: float) -> str:
    return f"{'-' if amount < 0 else '+' if amount else ''}${abs(amount):,.2f}"


_templates = Environment(
    loader=PackageLoader("kestrel.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_plain,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "money": _money,
    "r": lambda amount: f"{amount:+.2f}R",
    "percent": lambda share: "none" if share is None else f"{share:.0%}",
    "count": lambda number: f"{number:,}",
    "tone": lambda amount: "gain" if amount > 0 else "loss" if amount < 0 else "",
    "when": lambda ts, form: datetime.fromisoformat(ts).astimezone(NEW_YORK).strftime(form),
}


def render(name: str, **values: object) -> str:
    def joined(*files: str) -> str:
        return "\n".join((STATIC / each).read_text("utf-8") for each in files)

    script = joined("uplot/uPlot.iife.min.js", "charts.js", f"{name}.js")
    return _templates.get_template(f"{name}.html").render(
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        style=Markup(joined("uplot/uPlot.min.css", "report.css")),
        **values,
    )
