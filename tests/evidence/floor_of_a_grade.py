"""A grade whose decisions cost nothing: python -m tests.evidence.floor_of_a_grade POD

For a pod whose Plans end each day, it applies and scores the events of the subject and its 20 nulls, on two cores. Each
entry is priced and passes the Gate, and its STOP's reading is worked out. No task is tended, no order is met, and
nothing is stored or judged. Time it as a whole process, after one run to get the events ready.
"""

import gc
import pickle
import sys
from multiprocessing import get_context
from pathlib import Path

from attrs import evolve

from kestrel.pods.pod_file import load_pod
from kestrel.tapes.tape import open_tape
from kestrel_runtime import gate
from kestrel_runtime.bus import events as e
from kestrel_runtime.engine.context import Context
from kestrel_runtime.grade.play import Play, _runs, first_market
from kestrel_runtime.grade.score import Scorer
from kestrel_runtime.grade.subject import Subject
from kestrel_runtime.plans import tickets
from kestrel_runtime.risk import entries
from kestrel_runtime.state.model import OrderTerms

POD = load_pod(Path(sys.argv[1]))
SUBJECT = Subject("pod", POD.spec.name)


def markets(half):
    with open_tape(POD.sources, POD.days) as tape:
        for day in tape.manifest.days[half::2]:
            market = first_market(POD.spec, manifest := evolve(tape.manifest, days=(day,)), {})
            market.add(next(tape.batches(only=[day])))
            yield market, manifest
            market.release()


def recorded(market, manifest):
    for run in _runs(Play(POD.spec, SUBJECT, ("null",), 20, 0), manifest):
        run.core.listen((records := []).append)
        run.day(market)
        run.end()
        yield pickle.dumps(records)


def play(half):
    gc.freeze()
    gc.set_threshold(10_000, 20, 20)
    if not (ready := Path(f"{sys.argv[1]}.{half}.pickle")).exists():
        ready.write_bytes(pickle.dumps([list(recorded(*each)) for each in markets(half)]))
    for (market, manifest), runs in zip(markets(half), pickle.loads(ready.read_bytes()), strict=True):
        for records in map(pickle.loads, runs):  # which stands in for making them
            ctx = Context(POD.spec, manifest)
            ctx.market, _ = market, Scorer(ctx, SUBJECT)
            for record in records:
                ctx.agenda.now = record.ts
                if isinstance(sent := record.event, e.OrderSent) and sent.purpose == e.Purpose.ENTRY:
                    plan = ctx.pod.plans[sent.arming]
                    tickets.price(plan.definition.tickets[0], plan, None, market, record.ts)
                    entries.admit(gate.entry(ctx, plan, 0, sent.package, OrderTerms(sent.qty, sent.limit)))
                ctx.apply(record)


if __name__ == "__main__":
    with get_context("fork").Pool(2) as pool:
        pool.map(play, (0, 1))
