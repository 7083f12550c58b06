"""The rules of the grammar that read a trigger.

A bracket may open a trigger or a sum, and one token of look-ahead cannot tell which. So both are read by the same
rules, and the builder refuses a number where it needs a truth, and a truth where it needs a number.
"""

from kestrel_runtime.lang.terms import TERMS

_KNOWN = "|".join(sorted(TERMS, key=len, reverse=True)).replace(".", "[.]")
_SOURCE = r"[a-z][a-z0-9]*(\.[a-z])?\.(?=[a-z]{2})"
# A hyphen between two terms is a minus, as in HOD-LOD. Any other is part of a name, as in open-interest.
_TERM = rf"({_KNOWN})(?!\w|\.[a-z]|-(?!({_KNOWN})\b|{_SOURCE}|(abs|min|max|round|was)\()[a-z])"

TRIGGER_RULES = rf"""
trigger: disjunction
?disjunction: conjunction | conjunction ("OR" conjunction)+ -> any_of
?conjunction: negation | negation ("AND" negation)+ -> all_of
?negation: timed | "NOT" timed -> negate
?timed: atom | atom "held" DURATION -> held | atom "within" DURATION -> within
?atom: sum
    | sum (COMPARISON | "crosses" (ABOVE | BELOW)) sum -> compare
    | "time" COMPARISON CLOCK -> time_is
    | "at" CLOCK ("," CLOCK)* -> at_times
    | "day" words -> day_is
    | "phase" WORD -> phase
    | BEFORE_CLOSE -> before_close
level: sum
?sum: product | sum SIGN product -> arithmetic
?product: factor | product TIMES factor -> arithmetic
?factor: "(" disjunction ")"
    | [SIGN] (NUMBER | PERCENT | RISK | CENTS | DURATION) -> constant
    | PERCENTILE -> percentile
    | term
    | AT_ENTRY term -> at_entry
    | FUNCTION "(" disjunction ("," disjunction)* ")" -> call
    | WAS "(" factor "," (DURATION | CLOCK) ")" -> was
    | "plan" "(" NAME ")" "." (TERM | WORD) -> plan_fact
    | (UNTIL | SINCE) "(" WORD ")" -> days_from
term: [SOURCE] (TERM | WORD) [arguments | of_an_option]
of_an_option: "(" expiry ")" | "(" DURATION RIGHT ["," expiry] ")"
arguments: "(" (NUMBER | DURATION) ("," (NUMBER | DURATION | FORMING))* ")"

PERCENTILE.2: /p\d+/ _END
COMPARISON: /[<>]=?/
TIMES: /[*\/]/
SOURCE.3: /{_SOURCE}/
TERM.4: /{_TERM}/
AT_ENTRY.5: /entry\.(?=[a-z])/
FUNCTION.5: /(abs|min|max|round)(?=[ \t]*\()/
WAS.5: /was(?=[ \t]*\()/
FORMING: "forming"
UNTIL: "until"
SINCE: "since"
"""
