"""Fill a template. Every value is escaped, and the page may run no script but its own and fetch nothing."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path

from markupsafe import Markup

from kestrel.web import templating

STATIC = Path(__file__).parent / "static"


_templates = templating.environment("kestrel.reports")


def render(name: str, **values: object) -> str:
    def joined(*files: str) -> str:
        return "\n".join((STATIC / each).read_text("utf-8") for each in files)

    script = joined("uplot/uPlot.iife.min.js", "charts.js", f"{name}.js") if values["data"] else ""
    script_hash = b64encode(sha256(script.encode()).digest()).decode()
    style = Markup(joined("uplot/uPlot.min.css") + templating.STYLE + joined("charts.css"))
    template = _templates.get_template(f"{name}.html")
    return template.render(script=Markup(script), script_hash=script_hash, style=style, **values)
