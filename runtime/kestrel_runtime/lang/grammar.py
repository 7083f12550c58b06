"""The one grammar. A command or clause is one line, so the grammar reads a line and `parse` groups the lines."""

import re
from functools import cache

from lark import Lark
from lark.lexer import PatternRE, TerminalDef

from kestrel_runtime.lang.build import Builder
from kestrel_runtime.lang.grammar_of_triggers import TRIGGER_RULES

GRAMMAR = r"""
?start: statement | BOOK statement -> addressed | clause

statement: "PLAN" NAME plan_setting*                        -> plan
    | "VIEW" NAME ["budget" NUMBER]                         -> view
    | "WAKE" NAME ["FOR" WORD]                              -> wake
    | "UNWAKE" NAME                                         -> unwake
    | "REMEMBER" STRING                                     -> remember
    | "FORGET" NUMBER                                       -> forget
    | "GRADE" WORD NAME ["OVER" PERIOD] ["FILL" WORD]       -> grade
    | "IMPORT" names "FROM" (PATH | STRING)                 -> import_
    | "PASS"                                                -> pass_
    | "NOTE" STRING                                         -> note
    | "CONFIDENCE" NUMBER                                   -> confidence
    | "SHOW" NAME                                           -> show
    | "CLOSE" NAME ["position" NUMBER] [frac] ["@" price]   -> close
    | "DISARM" NAME                                         -> disarm
    | "STAND" "DOWN"                                        -> stand_down
    | "ADD" NAME                                            -> add
    | "SIZE" NAME NUMBER                                    -> size
    | "NEXT" DURATION                                       -> next
    | "ESCALATE" WORD STRING                                -> escalate
    | "ARM" NAME                                            -> arm
    | "BRIEF" STRING ["FLAG" words]                         -> brief
    | "REGIME" regime                                       -> set_regime
    | "MANDATE" limit+                                      -> mandate
    | "COVERAGE" SYMBOL (","? SYMBOL)*                      -> coverage
    | "ALLOCATE" NAME RISK                                  -> allocate
    | "FUND" RISK                                           -> fund
    | "WITHDRAW" RISK                                       -> withdraw
    | "PAUSE" [NAME]                                        -> pause
    | "RESUME" [NAME]                                       -> resume
    | "FLATTEN" [NAME]                                      -> flatten
    | "APPROVE" NUMBER                                      -> approve
    | "VETO" NUMBER                                         -> veto

clause: "USING" using_setting+                              -> using
    | "WHEN" trigger                                        -> when
    | "DO" ticket                                           -> do
    | "ALSO" ticket                                         -> also
    | "RELOAD" ["WHEN" trigger] ticket                      -> reload
    | "TP" target [frac] [only_on] ["@" price]              -> take_profit
    | "STOP" [TRAIL] [SIGN] PERCENT stop_setting*           -> stop
    | "STOP" "at" NUMBER stop_setting*                      -> stop_at
    | "EXIT" trigger [frac] ["@" price]                     -> exit
    | "ROLL" "WHEN" trigger [ticket] roll_setting*          -> roll
    | "INVALIDATE" trigger                                  -> invalidate
    | "CANCEL-IF" trigger                                   -> cancel_if
    | "REPEAT" NUMBER ["after" STOP] repeat_setting*        -> repeat
    | "THEN" NAME                                           -> then
    | "ON" WORD "THEN" NAME                                 -> on
    | "tape" DURATION ["last" NUMBER]                       -> tape_pane
    | "chain" [DTE] ["width" NUMBER]                        -> chain_pane
    | "series" [NAME]                                       -> series_pane
    | (LEVELS | VELOCITY | JOURNAL)                         -> pane
    | "DELIVER" NAME [KEYFRAME]                             -> deliver
    | wake_setting+                                         -> attention
    | "VS" WORD                                             -> versus
    | "BY" DIMENSION ("," DIMENSION)*                       -> by

plan_setting: BUDGET (RISK | PERCENT) -> setting | TTL ttl -> setting | REGIME regime -> setting
    | PRIORITY priority -> setting
using_setting: (SIGNAL | EXEC) SYMBOL -> setting | expiry -> dte_setting
stop_setting: AFTER (gain | TP) -> setting | HELD DURATION -> setting | ON (DEBIT | CREDIT) -> setting
repeat_setting: (EVERY | WAIT) DURATION -> setting
roll_setting: SAME "expiry" -> setting | OUT DTE -> setting | FOR "credit" -> setting | MAX NUMBER -> setting
wake_setting: PRIORITY priority -> setting | BUDGET NUMBER "wakes/day" -> setting | COOLDOWN DURATION -> setting
limit: (BUDGET | DAY_LOSS) RISK -> setting | (MAX_QTY | MAX_DTE) NUMBER -> setting | ALLOW words -> setting
    | HOURS hours -> setting
expiry: [TILDE] DTE
ttl: CLOCK | SIGN? DURATION | BEFORE_CLOSE | EXPIRY
regime: "{" NAME ":" NAME ("," NAME ":" NAME)* "}"
priority: [SIGN] NUMBER
hours: CLOCK SIGN CLOCK
gain: [SIGN] (MULTIPLE | PERCENT)
?target: gain | "at" NUMBER -> at_price
only_on: "on" (DEBIT | CREDIT)
frac: "frac" NUMBER
names: NAME ("," NAME)*
words: WORD ("," WORD)*

ticket: leg ("," leg)* "@" [DEBIT | CREDIT | NET] price handling*
leg: (BUY | SELL) quantity (bounded_strike RIGHT leg_setting* | "shares" | "share")
leg_setting: expiry -> dte_setting | (SECURED | COVERED) -> setting
quantity: NUMBER | RISK | PERCENT | MAX
bounded_strike: strike [bound] | bound -> level_strike | "at" "(" level ")" -> at_level
strike: ATM | SAME | SIGN (NUMBER | PERCENT) | NUMBER | DURATION | TILDE NUMBER | WING NUMBER
bound: (ABOVE | BELOW) "(" level ")"
handling: PEG -> setting | ESC price DURATION -> escalation | (CAP | FLOOR) price -> setting
    | (LEAST | MOST) NUMBER -> setting | STEP (CENTS | NUMBER) DURATION -> step | WITHIN DURATION -> setting
    | SPREAD (CENTS | NUMBER | PERCENT) -> setting
price: base offset*
base: WORD -> anchor | NUMBER -> fixed
    | "lean" "(" price "," price "," NUMBER ")" -> lean | (MIN | MAX) "(" price ("," price)+ ")" -> extreme
offset: SIGN (NUMBER | CENTS | PERCENT)

_DIGITS: /(\d+(\.\d+)?|\.\d+)/
_END: /(?![\w%:.])/
NUMBER: _DIGITS _END
RISK: _DIGITS /r/ _END
PERCENT: _DIGITS /%/ _END
CENTS: _DIGITS /c/ _END
MULTIPLE: _DIGITS /x/ _END
DURATION: _DIGITS /[smhd]/ _END
DTE: /\d+dte/ _END
CLOCK: /\d\d?:\d\d/ _END
BEFORE_CLOSE.2: /t-\d+/ _END
PERIOD: /\d{4}(-\d\d){1,2}\.\.\d{4}(-\d\d){1,2}/ _END
SIGN: /[+-]/
RIGHT: /(calls?|puts?|c|p)\b/
BOOK.3: /\w[\w-]*[ \t]*:/
NAME: /\w[\w-]*/
WORD: /[a-z]\w*(-[a-z]\w*)*/
SYMBOL: /[a-z][a-z0-9]*(\.[a-z])?\b/
DIMENSION: /[a-z]+(\.\w[\w-]*)?/
STRING: /"([^"\\]|\\.)*"/
PATH: /[^\s"]+/
TILDE: "~"

%ignore /[ \t]+/
"""

# Words that the builder needs to see. Lark drops the ones that are written in quotes.
KEPT = """above after allow atm below budget buy cap cooldown covered credit day-loss debit esc every exec expiry floor
for held hours journal keyframe least levels max max-dte max-qty min most net on out peg priority regime same secured
sell signal spread step stop tp trail ttl velocity wait wing within"""
WORD_ENDS = r"(?!\w|-[a-z])"


def _whole_word(terminal: TerminalDef) -> None:
    """Let a keyword match only as a whole word, and before any name: `buy1` is not `buy 1`."""
    word = terminal.pattern.value
    if terminal.pattern.type == "str" and word[0].isalpha():
        terminal.pattern = PatternRE(re.escape(word) + WORD_ENDS, raw=word)
        terminal.priority = 1


@cache
def line_parser() -> Lark:
    kept = "".join(f'{word.upper().replace("-", "_")}: "{word}"\n' for word in KEPT.split())
    one_case = re.sub(r'"[A-Z-]{2,}"', lambda keyword: keyword[0].lower(), GRAMMAR + TRIGGER_RULES)
    return Lark(
        f"{one_case}{kept}// {WORD_ENDS}\n",
        parser="lalr",
        transformer=Builder(),
        edit_terminals=_whole_word,
        g_regex_flags=re.IGNORECASE | re.ASCII,
        # Building the tables is a sixth of a short run. lark keeps them beside the bytecode, under the grammar's hash.
        cache=f"{__spec__.cached}.lark" if __spec__.cached else False,
    )
