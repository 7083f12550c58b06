"""Say what is wrong with a line that the grammar rejects, and how to write it."""

import re

from lark import UnexpectedCharacters, UnexpectedToken

from kestrel_runtime.base.refusal import nearest
from kestrel_runtime.lang.build_operands import SPELLINGS
from kestrel_runtime.lang.errors import LineError
from kestrel_runtime.lang.grammar import line_parser
from kestrel_runtime.lang.usage import EXAMPLES, USAGE

KINDS = {
    "$END": "the end of the line",
    "NUMBER": "a number",
    "RISK": "a risk such as 0.5R",
    "PERCENT": "a percentage",
    "CENTS": "cents such as 3c",
    "MULTIPLE": "a multiple such as 2x",
    "DURATION": "a duration such as 5m",
    "DTE": "0dte",
    "CLOCK": "a time such as 15:30",
    "BEFORE_CLOSE": "T-10",
    "PERCENTILE": "p99",
    "PERIOD": "dates such as 2026-07..2026-08",
    "COMPARISON": "a comparison (>, >=, <, <=)",
    "SIGN": "+ or -",
    "TIMES": "* or /",
    "TERM": "a name",
    "RIGHT": "C or P",
    "NAME": "a name",
    "WORD": "a name",
    "SYMBOL": "a ticker",
    "SOURCE": "a name",
    "DIMENSION": "a dimension",
    "STRING": "text in straight double quotes",
    "PATH": "a path",
}
CALLED = re.compile(r"(?<![\w.-])(?:[\w-]+\.){0,2}([\w-]+) *\( *$")
NO_DOLLARS = (
    "Write a price with no $. A sum of money is in R, as in EXIT plan(x).pnl >= 0.15R, or for one contract, "
    "as in EXIT gain >= 1.50 for $150."
)
NO_EQUALS = (
    "There is no = or !=. Write position < 1 for none, position > 0 for some, dte > 6 AND dte < 8 for exactly 7, "
    "and at 10:00 for a time."
)


def diagnose(line: str, error: UnexpectedCharacters | UnexpectedToken) -> LineError:
    ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
    column = len(line) + 1 if ended else error.column
    found = "" if ended else re.findall(r"[\w.%:-]+|\S+|.", line[column - 1 :], re.DOTALL)[0][:40]
    accepted = sorted(error.interactive_parser.accepts())  # type: ignore[no-untyped-call]
    wanted = [KINDS.get(kind) or repr(_spelling(kind)) for kind in accepted if kind != "BOOK"]
    keywords = [word for kind in accepted if kind not in KINDS and (word := _spelling(kind))[0].isalpha()]
    guess = nearest(found, keywords) if found[:1].isalpha() else None
    if found and "PASS" in accepted:
        hint = f"Did you mean {guess.upper()}?" if guess else "`kestrel card` lists them. A comment starts with #."
        return LineError("syntax", f"{found!r} starts no statement or clause", hint, column)
    if "PASS" in accepted:
        hint = "Write momentum: DISARM breakout."
        return LineError("syntax", "a statement must follow the Book's name", hint, column)
    called = CALLED.search(line[: column - 1]) if "DTE" in accepted else None  # a term's arguments are next
    if called and called[1].lower() not in SPELLINGS:
        reason = f"there is no function called {called[0].rstrip('( ')[:40]}"
        hint = "There are abs, min, max, round and was. A symbol goes inside, as in was(VIX.spot, 5m)."
        return LineError("unknown_name", reason, hint, called.start() + 1)
    choices = list(dict.fromkeys(wanted))
    expected = f"{', '.join(choices[:-1])} or {choices[-1]}" if len(choices) > 1 else choices[0]
    reason = f"the line ends where it needs {expected}" if ended else f"found {found!r} in place of {expected}"
    if "$" in found:
        return LineError("syntax", reason, NO_DOLLARS, column)
    if "COMPARISON" in accepted and re.match(r"==?(?![<>])|!=", found):
        return LineError("syntax", reason, NO_EQUALS, column)
    return LineError("syntax", reason, f"Did you mean {guess}?" if guess else _usage(line), column)


def _spelling(kind: str) -> str:
    pattern = line_parser().get_terminal(kind).pattern
    return pattern.value if pattern.type == "str" else pattern.raw or ""


def _usage(line: str) -> str:
    first = re.sub(r"^\s*[\w-]+\s*:", "", line).split()[0]
    usage = USAGE.get(first.upper()) or USAGE.get(first.lower(), first.lower())
    examples = "".join(f" A {slot[1:-1]} looks like: {text}." for slot, text in EXAMPLES.items() if slot in usage)
    return f"The form is: {usage}.{examples}"
