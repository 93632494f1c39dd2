"""The keys of layout v2 and the scripts that use them. docs/redis.md describes the layout.

A command costs the client far more than an argument does, so each script serves many streams. Reads use
GETEX, which a replica refuses: after a failover, a worker that only reads must also find the new primary.
"""

from typing import NamedTuple

VERSION = "v2"
LINGER_MS = 60_000
"""How long a log outlasts its lease, for readers that are behind."""
STREAMS_IN_SCRIPT = 256
"""Redis serves nobody else while a script runs."""

# KEYS has each stream's live key and log. ARGV has the lifetimes of those, then "COPY COUNT LAST SSE" for
# each stream. It takes or renews each lease and adds the entry. The answer has a character for each stream:
# 0 if the lease is not that copy's. Entries are numbered, so one that is sent twice is added once.
WRITE = b"""
local lease, keep, answer = ARGV[1], ARGV[2], {}
for i = 1, #KEYS / 2 do
    local live, log, entry = KEYS[2 * i - 1], KEYS[2 * i], ARGV[2 + i]
    local copy, count, last, start = string.match(entry, '^(%S+) (%d+) (%d) ()')
    local holder, length = redis.call('GETEX', live), redis.call('XLEN', log)
    count = tonumber(count)
    if (holder ~= copy and (holder or count > 0)) or length < count then
        if holder == copy then redis.call('DEL', live) end
        answer[i] = '0'
    else
        if length == count and (start <= #entry or last == '1') then
            redis.call('XADD', log, '0-' .. (length + 1), 'sse', string.sub(entry, start), 'last', last)
        end
        redis.call('PEXPIRE', log, keep)
        if last == '1' then redis.call('DEL', live) else redis.call('SET', live, copy, 'PX', lease) end
        answer[i] = '1'
    end
end
return table.concat(answer)
"""

# KEYS is as above, and ARGV has "COPY COUNT" for each reader. The answer has four items for each reader
# with news: its index, its state, its new count and the events. Readers past 4 MiB wait for the next time.
READ = b"""
local answer, total = {}, 0
for i = 1, #ARGV do
    local live, log = KEYS[2 * i - 1], KEYS[2 * i]
    local copy, count = string.match(ARGV[i], '^(%S+) (%d+)')
    local holder, length = redis.call('GETEX', live), redis.call('XLEN', log)
    local state, pieces, size = nil, {}, 0
    count = tonumber(count)
    if length > count then
        for _, entry in ipairs(redis.call('XRANGE', log, '0-' .. (count + 1), '+', 'COUNT', 64)) do
            table.insert(pieces, entry[2][2])
            count, size = count + 1, size + #entry[2][2]
            state = entry[2][4] == '1' and 'ended' or count < length and 'behind' or 'live'
            if size > 262144 then break end
        end
    elseif holder ~= copy then
        state = 'gone'
    end
    if state then
        for _, item in ipairs({i - 1, state, count, table.concat(pieces)}) do table.insert(answer, item) end
    end
    total = total + size
    if total > 4194304 then break end
end
return answer
"""


class StreamKeys(NamedTuple):
    tag: str
    """Streams with the same hash tag are in one slot of a cluster, and so can share a script."""
    live: bytes
    log: bytes


class Layout:
    """Names the keys under one prefix."""

    def __init__(self, prefix: str) -> None:
        self._start = f"{prefix}:{VERSION}"

    def live(self, key: str) -> str:
        """`key` is a digest in hex, so its first digit spreads the streams evenly over sixteen tags."""
        return f"{self._stream(key)}:live"

    def keys(self, key: str, copy: str) -> StreamKeys:
        return StreamKeys(key[0], self.live(key).encode(), f"{self._stream(key)}:log:{copy}".encode())

    def requests(self, worker: str) -> str:
        """The list in which others put `follow COPY` and `stop COPY` for a worker."""
        return f"{self._start}:requests:{{{worker}}}"

    def _stream(self, key: str) -> str:
        return f"{self._start}:{{{key[0]}}}:{key}"
