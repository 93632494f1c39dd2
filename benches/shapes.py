"""The time for each byte when the same traffic is written in other ways, against compact English."""

import timeit

import jobs
from traffic import Style, Traffic

STYLES = {
    "compact": Style(),
    "other key order": Style(reordered=True),
    "spaces": Style(spaced=True),
    "Korean": Style(korean=True),
    "`\\u` escapes": Style(escaped=True),
    "Korean, escaped": Style(korean=True, escaped=True),
    "256-byte reads": Style(read_bytes=256),
}
WORK = {
    "assemble": (jobs.assemble, lambda t: t.reads(t.answer(t.tokens(1000)))),
    "tool-input": (jobs.assemble, lambda t: t.reads(t.tool_call({"orders": t.orders(1000)}))),
    "convert-json": (jobs.convert_json, lambda t: t.chats(200)),
    "convert": (jobs.convert, lambda t: t.chats(200)),
    "validate": (jobs.validate, lambda t: t.chats(200)),
    "provider": (jobs.provider, lambda t: t.reads(t.completion(t.tokens(1000)))),
}


def main():
    names = list(STYLES)
    print(f"| Job | ns a byte | {' | '.join(names[1:])} |\n|---|{'--:|' * len(names)}")
    for name, (job, make) in WORK.items():
        inputs = [make(Traffic(style)) for style in STYLES.values()]
        # In turn, so that noise meets every style alike.
        rounds = [[timeit.timeit(lambda: job(given), number=1) for given in inputs] for _ in range(30)]  # noqa: B023
        plain, *others = (
            min(times) / sum(map(len, given)) for given, *times in zip(inputs, *rounds, strict=True)
        )
        print(f"| {name} | {plain * 1e9:.2f} | {' | '.join(f'{other / plain:.2f}' for other in others)} |")


if __name__ == "__main__":
    main()
