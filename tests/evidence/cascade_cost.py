"""What the cascade costs against strategist-only: python -m tests.evidence.cascade_cost SMOLLM_FOLDER

The agents are scripted. They sit behind a loopback server that speaks Anthropic's API, counts each real prompt with
SmolLM2's tokenizer, and keeps a prompt cache that never expires.
"""

import os
import sys
import tempfile
from pathlib import Path

from tests.support.harness import Sim, plan
from tests.support.servers import KEY, like_anthropic, message, serving, token_counter

THESIS = """BRIEF "A trend day so far. Stay long above VWAP, trim into strength, and say if the morning's low breaks."
PLAN trend budget 0.5R ttl 12:38
  WHEN spot > VWAP
  DO buy 2 atm C @ ask
  STOP -90%"""
AGAIN = THESIS.replace("PLAN trend", "PLAN spare").replace("spot > VWAP", "spot > open + 5%")
WATCHERS = {
    "disciplined": "PASS",
    "overreaches every time": plan("DO buy max atm C @ ask"),
    "escalates every time": 'ESCALATE regime-shift "This looks different to me, and I would like a second opinion."',
}


def metered(count_tokens):
    """A Strategist that writes a Brief and a Plan at the open and at each escalation, and otherwise PASS."""
    cache = set()

    def reply(request):
        texts = [request.json["system"][0]["text"], *(each["content"][0]["text"] for each in request.json["messages"])]
        known = max((end for end in range(len(texts) + 1) if tuple(texts[:end]) in cache), default=0)
        cache.update([tuple(texts[:1]), tuple(texts)])
        why = texts[-1].partition("\nWHY")[2].partition("\nSPOT")[0]
        text = THESIS if "the open" in why else AGAIN if "escalation" in why else "PASS"
        read, written = (sum(count_tokens(each) + 4 for each in part) for part in (texts[:known], texts[known:]))
        return message(
            text,
            input_tokens=0,
            output_tokens=count_tokens(text),
            cache_read_input_tokens=read,
            cache_creation_input_tokens=written,
        )

    return like_anthropic(reply)


def day(sim, count_tokens, watcher=None, **settings):
    """With no Watcher's turn to give, every wake goes to the Strategist."""
    with serving(metered(count_tokens)) as server:
        book = {
            "strategist": {"model": "anthropic:claude-opus-5-5", "host": server.url, **settings},
            "strategist_only": not watcher,
        }
        source = {"path": None, "timezone": None, "synthetic": "trend", "seed": 5}
        fills = {"latency": None, "fee": None, "stale_after": None}
        return sim.scripted(
            "", "a,b", source=source, fills=fills, book=book, watcher=watcher and f"== every\n{watcher}"
        )


def main():
    os.environ["ANTHROPIC_API_KEY"] = KEY
    count_tokens = token_counter(Path(sys.argv[1]))
    with tempfile.TemporaryDirectory() as folder:
        sim = Sim(Path(folder))
        runs = {
            "strategist-only": day(sim, count_tokens),
            "strategist-only, default View": day(sim, count_tokens, view="default"),
        }
        runs |= {name: day(sim, count_tokens, turn) for name, turn in WATCHERS.items()}
    baselines = [run.result.model_dollars for run in list(runs.values())[:2]]
    for name, run in runs.items():
        shares = "  ".join(f"{run.result.model_dollars / each:5.0%}" for each in baselines)
        print(f"{name:30} {len(run.wakes('strategist')):3} Strategist calls  ${run.result.model_dollars:.4f}  {shares}")


if __name__ == "__main__":
    main()
