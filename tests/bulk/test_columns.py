"""Every kind of Arrow column, from pyarrow, Polars and DuckDB, gives the command's answers."""

import gc
import json
import struct
import tracemalloc

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import zstandard

import uimessage as ui
from bulk.transcripts import BAD, lines, parsed, record, run
from uimessage import arrow, bulk

pytestmark = pytest.mark.packages

ROWS = [json.dumps(record(number, number)) for number in range(300)]
RESULTS = run("convert", input="\n".join(ROWS).encode()).stdout.decode().split("\n")[:-1]
ERROR = "messages[1].parts[0].toolCallId: expected a string, got a number"
MIXED = [None, json.dumps(BAD), "[]", *ROWS]
EXPECTED = [[None, None, "[]", *RESULTS], [None, ERROR, *[None] * 301]]


def lists(converted):
    return [pa.array(column).to_pylist() for column in converted]


SHAPES = {
    "array": lambda array: array,
    "slice": lambda array: pa.concat_arrays([array[:5], array])[5:],
    "chunks": lambda array: pa.chunked_array([array[:1], array[:0], array[1:77], array[77:]]),
    "dictionary": lambda array: array.dictionary_encode(),
    "table": lambda array: pa.table({"chat": array}),
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize(
    "kind", ["string", "large_string", "string_view", "binary", "large_binary", "binary_view"]
)
def test_the_type_and_shape_change_nothing(kind, shape):
    assert lists(arrow.convert(shape(pa.array(MIXED, getattr(pa, kind)())), jobs=3)) == EXPECTED


def test_a_column_with_nothing_in_it_converts():
    assert lists(arrow.convert(pa.chunked_array([], pa.string()))) == [[], []]
    for nulls in pa.nulls(2), pa.nulls(2, pa.string()).dictionary_encode():
        assert lists(arrow.convert(nulls)) == [[None, None], [None, None]]


def test_a_polars_column_of_type_null_is_all_nulls():
    nulls = pl.Series("chat", [None, None])
    assert lists(arrow.convert(nulls)) == lists(arrow.convert(nulls.to_frame())) == [[None, None]] * 2


def overwritten(array, layout, *numbers):
    """The array with other numbers in its second buffer, put there after pyarrow's own checks."""
    buffers = array.buffers()
    memory = bytearray(buffers[1].to_pybytes())
    buffers[1] = pa.py_buffer(memory)
    damaged = pa.Array.from_buffers(array.type, len(array), buffers)
    struct.pack_into(layout, memory, 0, *numbers)
    return damaged


THREE = ["[]", "", "[]"]
DAMAGED = {
    "offsets go back": lambda: overwritten(pa.array(THREE), "4i", 0, 2, 1, 4),
    "large offsets go back": lambda: overwritten(pa.array(THREE, pa.large_binary()), "4q", 0, 2, 1, 4),
    "offset past the end": lambda: overwritten(pa.array(THREE), "4i", 0, 1 << 30, 2, 4),
    "negative offset": lambda: overwritten(pa.array(THREE), "4i", 0, -9, 2, 4),
    "view past the end": lambda: overwritten(pa.array(["x" * 20], pa.string_view()), "4i", 20, 0, 0, 1 << 30),
    "view of no buffer": lambda: overwritten(pa.array(["x" * 20], pa.string_view()), "4i", 20, 0, 7, 0),
    "key past the end": lambda: pa.DictionaryArray.from_arrays([0, 9], THREE, safe=False),
    "in a dictionary": lambda: pa.DictionaryArray.from_arrays([1], DAMAGED["offsets go back"]()),
    "in a table": lambda: pa.table({"chat": DAMAGED["offsets go back"]()}),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_column_that_points_outside_its_data_is_refused(damage):
    column = DAMAGED[damage]()
    with pytest.raises(ui.ValidationError, match="not a sound Arrow column"):
        arrow.convert(column)


def test_a_string_that_is_not_utf_8_is_the_error_of_its_row():
    results, errors = lists(arrow.convert(pa.array([b"\xff", b"[]"]).view(pa.string())))
    assert (results, errors[0][:9]) == ([None, "[]"], "not UTF-8")


def test_bytes_that_are_no_json_are_errors_of_their_rows():
    results, errors = arrow.convert(pa.array([b"\xff", b"", b"[]"]))
    assert (len(results), results.null_count, errors.null_count) == (3, 2, 1)
    assert [error[:9] for error in lists([errors])[0][:2]] == ["not UTF-8", "not valid"]


def test_a_column_of_an_unsupported_type_is_refused():
    with pytest.raises(ui.ValidationError, match="got Int64"):
        arrow.convert(pa.array([1]))
    with pytest.raises(ui.ValidationError, match="a table of 2 columns"):
        arrow.convert(pa.table({"a": ["[]"], "b": ["[]"]}))
    with pytest.raises(TypeError, match="got list"):
        arrow.convert(["[]"])


def test_a_source_that_fails_is_no_shorter_column():
    def batches():
        yield pa.record_batch({"chat": ["[]"]})
        raise OSError("the disk is gone")

    with pytest.raises(ui.ProtocolError, match="the disk is gone"):
        arrow.convert(pa.RecordBatchReader.from_batches(pa.schema({"chat": pa.string()}), batches()))


def test_options_and_upgrade_reach_each_row():
    old = pa.array(['{"log":[{"role":"user","content":"hi"}]}'])
    assert lists(arrow.convert(old, field="log", to="anthropic"))[0] == [
        run("convert", "--field=log", "--to=anthropic", input=old[0].as_py().encode()).stdout.decode().strip()
    ]
    assert "parts" in lists(arrow.upgrade(old, field="log"))[0][0]
    tools = {"f": ui.Tool(to_model_output=lambda result: {"type": "text", "value": "short"})}
    assert all('"short"' in row for row in lists(arrow.convert(pa.array(ROWS), tools=tools))[0])


def test_rows_take_the_commands_options_and_are_counted():
    thought = {"role": "assistant", "content": "Hi", "reasoning_content": "Hm."}
    rows = pa.array([json.dumps([thought]), "[]"])
    converted = arrow.convert(
        rows, from_="openai-chat", drop_reasoning=True, record=lambda chat: chat or None
    )
    assert lists(converted) == [
        ['[{"role":"assistant","content":[{"type":"text","text":"Hi"}]}]', None],
        [None] * 2,
    ]
    assert converted.left_out == {"reasoning parts": 1, "records, by the record hook": 1}
    assert arrow.convert(rows[1:], tools={"f": ui.Tool(to_model_output=print)}).uncalled_tools == ["f"]
    with pytest.raises(TypeError, match="'repair'"):
        arrow.upgrade(rows, repair=True)


def test_validate_gives_each_rows_first_fault():
    assert list(arrow.validate(pa.array([None, json.dumps(BAD), ROWS[0]]))) == [None, ERROR, None]


def test_pandas_gives_each_row_its_own_result():
    frame = pd.DataFrame({"chat": MIXED}, index=range(7, 7 + len(MIXED)))
    results, errors = arrow.convert(frame["chat"])
    assigned = frame.assign(model=results, error=errors)
    assert [pa.array(assigned[name]).to_pylist() for name in ("model", "error")] == EXPECTED
    assert (results[0], results[2], results[-1]) == (None, "[]", RESULTS[-1])


def test_no_row_becomes_a_python_object_and_the_input_is_let_go():
    gc.collect()
    before = pa.total_allocated_bytes()
    column = pa.array(ROWS * 30)
    tracemalloc.start()
    results = pa.array(arrow.convert(column).results, pa.string())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    del column
    assert peak < len(results) * 8
    assert pa.total_allocated_bytes() == before
    assert (results.type, results[-1].as_py()) == (pa.string(), RESULTS[-1])


def test_a_parquet_column_that_polars_read_converts(tmp_path):
    pl.DataFrame({"chat": MIXED}).write_parquet(tmp_path / "in.parquet", row_group_size=50)
    chats = pl.read_parquet(tmp_path / "in.parquet")
    results, errors = arrow.convert(chats["chat"])
    chats.with_columns(model=pl.Series(results), error=pl.Series(errors)).write_parquet(
        tmp_path / "out.parquet"
    )
    written = pl.read_parquet(tmp_path / "out.parquet")
    assert [written["model"].to_list(), written["error"].to_list()] == EXPECTED


def test_a_parquet_column_that_duckdb_read_converts(tmp_path):
    pl.DataFrame({"chat": MIXED}).write_parquet(source := tmp_path / "in.parquet", row_group_size=50)
    with duckdb.connect() as database:
        assert lists(arrow.convert(database.sql(f"select chat::json from '{source}'"))) == EXPECTED

        def to_model(chats):
            return pa.array(arrow.convert(chats, jobs=1).results)

        database.create_function(
            "to_model", to_model, ["VARCHAR"], "VARCHAR", type="arrow", null_handling="special"
        )
        database.sql(f"copy (select to_model(chat) as model from '{source}') to '{tmp_path}/out.parquet'")
    assert pl.read_parquet(tmp_path / "out.parquet")["model"].to_list() == EXPECTED[0]


def test_zstd_is_that_of_the_reference_library(tmp_path):
    records = [record(number, 2000) for number in range(400)]
    (tmp_path / "in").write_bytes(b"".join(zstandard.compress(lines([one])) for one in records))
    bulk.upgrade(tmp_path / "in", tmp_path / "out.zst")
    with zstandard.open(tmp_path / "out.zst") as written:
        assert parsed(written.read()) == records
