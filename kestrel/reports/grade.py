"""`kestrel grade --html`."""

from collections.abc import Sequence

from kestrel.grading import wording
from kestrel.grading.result import MEANINGS, Grade
from kestrel.reports.pages import render


def report(grades: Sequence[Grade]) -> str:
    data = [{"days": each.days, "daily": each.daily, "nulls": each.nulls} for grade in grades for each in grade.cohorts]
    return render("grade", grades=grades, data=data, meanings=MEANINGS, wording=wording)
