"""Run any number of seeds: python -m tests.evidence.hostile 20000 [--first 0]"""

import argparse
import sys
import traceback
from collections import Counter
from multiprocessing import Pool

from tests.evidence.hostile.simulation import simulate


def attempt(seed):
    try:
        return seed, simulate(seed), None
    except Exception:
        return seed, None, traceback.format_exc()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    options, total = parser.parse_args(), Counter()
    with Pool(options.jobs) as pool:
        for seed, seen, fault in pool.imap(attempt, range(options.first, options.first + options.seeds), chunksize=10):
            if fault:
                sys.exit(
                    f"{fault}\nSeed {seed} fails. To run it alone: python -m tests.evidence.hostile 1 --first {seed}"
                )
            total += seen
    print(f"{options.seeds:,} seeds hold, over {total.total():,} events:")
    print(", ".join(f"{count:,} {kind}" for kind, count in total.most_common()))


if __name__ == "__main__":
    main()
