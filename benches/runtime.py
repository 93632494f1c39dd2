"""How `convert_json` scales over two threads, and what the import costs."""

import compileall
import subprocess
import sys
import timeit
from concurrent.futures import ThreadPoolExecutor

import jobs
import uimessage as ui
from traffic import Traffic

IMPORT = "import asyncio, time; t = time.perf_counter(); import uimessage; print(time.perf_counter() - t)"


def main():
    halves = [Traffic().chats(500) * 10] * 2
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(2) as two:

        def seconds(pool):
            return timeit.timeit(lambda: list(pool.map(jobs.convert_json, halves)), number=1)

        alone, together = map(min, zip(*[(seconds(one), seconds(two)) for _ in range(15)], strict=True))
    print(f"convert_json on two threads: {alone / together:.2f} times one")
    compileall.compile_dir(ui.__path__[0], quiet=1)  # As pip does when it installs a wheel.
    fastest = min(float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(15))
    print(f"import uimessage: {fastest * 1000:.1f} ms beyond asyncio")


if __name__ == "__main__":
    main()
