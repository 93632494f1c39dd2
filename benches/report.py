"""Prints the table of a pytest-benchmark run, and draws its chart if a second path is given."""

import json
import sys
from pathlib import Path

results = json.loads(Path(sys.argv[1]).read_text())["benchmarks"]
times = {(result["group"], result["extra_info"]["by"]): result["stats"]["min"] for result in results}
jobs, contenders = (list(dict.fromkeys(names)) for names in zip(*times, strict=True))
ours, *others = contenders

print(f"| Job | {' | '.join(contenders)} |\n|---|{'--:|' * len(contenders)}")
for job in jobs:
    ratios = [f"{times[job, by] / times[job, ours]:,.1f}×" if (job, by) in times else "" for by in others]
    print(f"| {job.replace('_', '-')} | {times[job, ours] * 1000:.3g} ms | {' | '.join(ratios)} |")

if len(sys.argv) > 2:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(8, 3.8), layout="constrained")
    for by, marker in zip(others, "osD^v", strict=False):
        done = [job for job in jobs if (job, by) in times]
        axes.scatter(
            [times[job, by] / times[job, ours] for job in done],
            list(map(jobs.index, done)),
            label=by,
            marker=marker,
        )
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(jobs)), [job.replace("_", "-") for job in jobs])
    axes.set(xscale="log", xlabel="Time taken, as a multiple of uimessage's (the black line)")
    axes.xaxis.set_major_formatter("{x:,g}×")
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(sys.argv[2], dpi=110)
