"""Times `uimessage convert` on a generated file beside a Node script, and measures its peak memory.

Needs Linux or macOS, a release build, Node 22 with `npm ci` done in tests/node, and room for 3.5 times
the size in the temporary folder.
"""

import argparse
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ENGLISH = (
    "a an and are at booking can depart fare flight for from hotel is it of on please seat the to we you"
)
WORDS = [*ENGLISH.split() * 10, "Zürich", "€", "東京", "✈️", '"direct"', "\n", "\n\n", "**note**"]
DISTINCT_CHATS = 2000


class Chats(random.Random):
    """Chats of about 16 KB: prose with a little non-ASCII, and a table from a tool in half of the replies."""

    def words(self, most: int) -> str:
        return " ".join(self.choices(WORDS, k=self.randint(most // 10 + 1, most)))

    def id(self) -> str:
        return self.randbytes(12).hex()

    def offer(self) -> dict[str, Any]:
        price, stops = round(self.uniform(20, 900), 2), self.choices(WORDS, k=2)
        return {"no": self.randrange(10**6), "name": self.words(12), "price": price, "via": stops, "ok": True}

    def turn(self) -> list[dict[str, Any]]:
        parts: list[dict[str, Any]] = [{"type": "step-start"}]
        if self.random() < 0.3:
            seal = {"anthropic": {"signature": self.randbytes(96).hex()}}
            parts.append({"type": "reasoning", "text": self.words(180), "providerMetadata": seal})
        if self.random() < 0.5:
            call = {"type": "tool-flights", "toolCallId": self.id(), "state": "output-available"}
            offers = [self.offer() for _ in range(self.randint(1, 30))]
            parts += [call | {"input": {"query": self.words(8)}, "output": offers}, {"type": "step-start"}]
        parts.append({"type": "text", "text": self.words(400), "state": "done"})
        return [
            {"id": self.id(), "role": "user", "parts": [{"type": "text", "text": self.words(70)}]},
            {"id": self.id(), "role": "assistant", "parts": parts},
        ]

    def line(self) -> bytes:
        messages = [message for _ in range(self.randint(1, 12)) for message in self.turn()]
        chat = {"id": self.id(), "messages": messages}
        return json.dumps(chat, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"


def write(path: Path, size: float, seed: int) -> None:
    chats = Chats(seed)
    with tempfile.TemporaryFile() as pool, path.open("wb") as file:
        # The pool is on disk, because a child's peak memory counts that of its parent.
        pool.writelines(chats.line() for _ in range(DISTINCT_CHATS))
        while file.tell() < size:
            pool.seek(0)
            file.writelines(itertools.takewhile(lambda _: file.tell() < size, pool))
        os.fsync(file.fileno())


def measure(name: str, command: Sequence[str | Path], source: Path) -> float:
    began = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status and process.stderr:
            sys.exit(process.stderr.read().decode())
    size, peak = (
        source.stat().st_size / 1e6,
        usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6,
    )
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{name:<10}{size:>6.0f} MB{seconds:>8.2f} s{cpu:>8.2f} s of CPU{peak:>6.0f} MB at the peak")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} before the run")
    with tempfile.TemporaryDirectory() as folder:
        source, ours, theirs = (Path(folder, f"{name}.jsonl") for name in ("chats", "ours", "theirs"))
        for share in 0.1, 1:
            write(source, arguments.megabytes * share * 1e6, arguments.seed)
            ours.unlink(missing_ok=True)
            our_time = measure(
                "uimessage", [sys.executable, "-m", "uimessage", "convert", source, "-o", ours], source
            )
        node_time = measure("Node", ["node", Path(__file__).with_suffix(".mjs"), source, theirs], source)
        with ours.open("rb") as left, theirs.open("rb") as right:
            for one, other in itertools.islice(zip(left, right, strict=True), 0, None, 97):
                if json.loads(one) != json.loads(other):
                    sys.exit("The two outputs differ.")
    print(f"{node_time / our_time:.1f} times as fast as Node")


if __name__ == "__main__":
    main()
