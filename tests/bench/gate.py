"""The gate beside "the mean went up", in a seeded simulation: python -m tests.bench.gate"""

from tabulate import tabulate

from tests.support.gate_simulation import false_adoptions, true_adoptions

SKILLS, EDITS = 2000, 10_000
HEADERS = [
    "tasks",
    "spread",
    "idle: gate",
    "idle: mean",
    "real: gate",
    "real: mean",
    "no regression",
]

if __name__ == "__main__":
    rows = [
        [
            tasks,
            spread,
            *false_adoptions(tasks, SKILLS, spread),
            *true_adoptions(tasks, EDITS, spread),
            true_adoptions(tasks, EDITS, spread, allows_regressions=False)[0],
        ]
        for tasks in (10, 12, 15, 20)
        for spread in (False, True)
    ]
    print(tabulate(rows, HEADERS, floatfmt=".1%"))
