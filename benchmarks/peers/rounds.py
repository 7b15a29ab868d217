"""Times one library's training in rounds, each started by a line on standard input.

Usage: python -m benchmarks.peers.rounds MODULE:CLASS SHAPE. Every answer is one line of JSON: a
round's rows a second and, once the input ends, the predictions on the test rows.
"""

import json
import pkgutil
import sys
import time

from benchmarks.peers.shapes import SHAPES, Rows, Shape, make_rows

WARM_UP_STEPS, TEST_ROWS = 2, 100_000


def held_out_rows(shape: Shape) -> Rows:
    return make_rows(shape, TEST_ROWS, seed=0)


def main(name: str, shape: Shape) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    library = pkgutil.resolve_name(name)(shape)

    def run(seeds: range) -> float:
        batches = [library.prepare(make_rows(shape, shape.batch_size, seed)) for seed in seeds]
        # A library may regroup the batches or bring its own input path.
        feed = library.feed(batches) if hasattr(library, "feed") else batches
        started = time.perf_counter()
        for batch in feed:
            library.step(batch)
        return len(seeds) * shape.batch_size / (time.perf_counter() - started)

    print(run(range(1, 1 + WARM_UP_STEPS)), file=answers, flush=True)
    for number, _ in enumerate(sys.stdin):
        first = 1 + WARM_UP_STEPS + number * shape.steps
        print(run(range(first, first + shape.steps)), file=answers, flush=True)
    print(json.dumps(library.predict(held_out_rows(shape)).tolist()), file=answers, flush=True)


if __name__ == "__main__":
    main(sys.argv[1], SHAPES[sys.argv[2]])
