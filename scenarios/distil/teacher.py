"""A Watcher that is only a rule: cut a loss, and call the Strategist about a gain."""

import kestrel

CUT_AT, CALL_AT = -60, 100


async def watch(prompt: kestrel.Prompt) -> str:
    for section in prompt.frame["sections"]:
        for row in section["rows"] if section["title"] == "POSITIONS" else ():
            pnl = row["values"].get("pnl", {}).get("value") or 0
            if pnl <= CUT_AT:
                return "CLOSE trade"
            if pnl >= CALL_AT:
                return 'ESCALATE flagged "The gain is large."'
    return "PASS"
