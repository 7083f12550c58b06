"""A Grade's figures in words, for the terminal and the page alike."""

from kestrel.grading import result as r

QUESTIONS = {
    "null": "random entries",
    "ungated": "no regime condition",
    "hold": "no TP, STOP or EXIT",
    "no-watcher": "what the Watcher added",
    "strategist-only": "every wake to the Strategist",
}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' if number != 1 else ''}"


def days(names: list[str], marks: list[str]) -> str:
    which = names[0] if len(names) == 1 else f"{names[0]} to {names[-1]}"
    return f"{count(len(names), ' '.join([', '.join(marks), 'day']).strip())}, {which}"


def estimate(a_day: r.Estimate) -> str:
    return f"{a_day.mean:+.3f}R" + ("" if a_day.low is None else f" ({a_day.low:+.3f} to {a_day.high:+.3f})")


def verdict(grade: r.Grade) -> str:
    why = ", as every day is kept apart" if grade.cohorts else ", as no day was played"
    return grade.verdict + why if all(each.marks for each in grade.cohorts) else grade.verdict


def trying(grade: r.Grade) -> str:
    tried, level = count(grade.variants_tried, "variant"), f"{100 * grade.confidence:.4g}%"
    if grade.variants_judged == 1:
        return f"{tried} tried. Intervals are {level}."
    return f"{tried} tried, and {grade.variants_judged} given a verdict, so intervals are widened to {level}."


def facts(cohort: r.Cohort) -> dict[str, str]:
    unpriced = f", and {cohort.fills_without_fair:,} had no fair value" if cohort.fills_without_fair else ""
    hit_rate = "" if cohort.hit_rate is None else f", of which {cohort.hit_rate:.0%} made money"
    return {
        "P&L": f"{cohort.r:+.2f}R after {cohort.fees:.2f}R of fees; {cohort.r_after_models:+.2f}R after model costs",
        "a day": estimate(cohort.a_day),
        "drawdown": f"{cohort.drawdown:.2f}R, from close to close",
        "trades": f"{cohort.trades:,}{hit_rate}",
        "exposure": f"{cohort.exposure:.0%} of regular hours, with at most {cohort.peak_risk:.2f}R at risk",
        "slippage": f"{cohort.slippage:+.3f}R paid over fair on {count(cohort.fills, 'fill')}{unpriced}",
    }


def costs(grade: r.Grade) -> list[str]:
    share = [] if grade.cost_share is None else [f"The cascade cost {grade.cost_share:.0%} of strategist-only."]
    paid = any(each.dollars for each in grade.tiers) or bool(grade.spent)
    return share + ([f"This grade newly paid ${grade.spent:,.4f} to models."] if paid else [])
