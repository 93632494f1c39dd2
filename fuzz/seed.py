"""Writes a starting corpus for each fuzz target, from the generator of the property tests."""

import json
import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "tests"))

from generate import Inputs  # noqa: E402
from models.samples import SAMPLES  # noqa: E402


def lines(values):
    return "\n".join(map(json.dumps, values))


SEEDS = {
    "json": lambda inputs: inputs.json_text(inputs.value(3)),
    "partial": Inputs.unfinished_json,
    "sse": lambda inputs: inputs.sse(inputs.some(inputs.chunk, 2)).decode(),
    "chunks": lambda inputs: lines([inputs.message(), *inputs.some(inputs.chunk, 20)][inputs.flag() :]),
    "messages": lambda inputs: json.dumps(
        {"messages": inputs.history(), **inputs.maybe(messageId=lambda: "m")}
    ),
    "providers": lambda inputs: lines(inputs.choice(list(SAMPLES.values()))[1]),
}

for target, make in SEEDS.items():
    (folder := HERE / "corpus" / target).mkdir(parents=True, exist_ok=True)
    for seed in range(300):
        (folder / f"seed-{seed}").write_bytes(make(Inputs(seed)).encode())
