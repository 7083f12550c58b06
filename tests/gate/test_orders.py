"""The order state table, driven by the reports that a broker would send."""

import pytest

from kestrel_runtime import gate
from kestrel_runtime.bus.events import Report
from kestrel_runtime.risk.envelopes import plan_used
from tests.support.harness import paused_context, plan

DOLLAR = 10**6


@pytest.fixture
def working(sim):
    """A desk with a buy of 5 at 1.00 resting."""
    ctx = paused_context(sim.write("", "10:00 SPY 500 | 500C 1.10 1.20"), plan("DO buy 5 500 C @ 1.00"))
    return ctx, ctx.pod.orders[1]


def fill(ctx, order, execution, qty):
    gate.fill(ctx, order, execution, qty, DOLLAR, (DOLLAR,), 0)


def test_a_repeated_report_or_fill_counts_once(working):
    ctx, order = working
    for _ in range(3):
        gate.report(ctx, order, Report.ACCEPTED)
        fill(ctx, order, "X1", 5)
    assert (order.status, order.position.held) == ("filled", 5)


def test_a_fill_after_a_cancel_is_booked_and_stays_reserved_until_it_comes(working):
    ctx, order = working
    gate.cancel(ctx, order, "to reprice")
    assert (order.status, plan_used(order.position.plan)) == ("cancelling", 500 * DOLLAR)
    gate.report(ctx, order, Report.CANCELLED, filled=2)
    assert (order.status, plan_used(order.position.plan)) == ("cancelled", 200 * DOLLAR)
    fill(ctx, order, "X1", 2)
    assert order.is_open is False
    assert order.position.held == 2
    assert plan_used(order.position.plan) == 200 * DOLLAR


def test_an_order_in_an_unknown_state_keeps_its_risk_reserved(working):
    ctx, order = working
    gate.report(ctx, order, Report.SILENCE)
    assert (order.status, plan_used(order.position.plan)) == ("unknown", 500 * DOLLAR)
    gate.report(ctx, order, Report.REJECTED)
    assert plan_used(order.position.plan) == 0


def test_an_amendment_reserves_the_worse_terms_and_a_rejected_one_leaves_the_old(working):
    ctx, order = working
    gate.amend_entry(ctx, order, 5, 1_100_000, 0)
    assert (order.status, plan_used(order.position.plan)) == ("amending", 550 * DOLLAR)
    gate.report(ctx, order, Report.AMEND_REJECTED)
    assert (order.status, order.terms.limit, plan_used(order.position.plan)) == ("working", DOLLAR, 500 * DOLLAR)
