"""Payloads pass through whole, and Python's values become the JSON that pydantic writes."""

import collections
import dataclasses
import datetime
import decimal
import enum
import json
import random
import struct
import subprocess
import sys
import uuid

import pydantic
import pytest

import uimessage as ui
from chat import OPEN, assistant, call, of_sse, user


def written(value):
    return of_sse(ui.encode_sse({"type": "data-x", "data": value}))[0]["data"]


def through_every_door(value):
    messages = [assistant(call(output=value))]
    for given in messages, json.dumps(messages):
        yield ui.convert_to_model_messages(given)[1]["content"][0]["output"]["value"]
        yield json.loads(ui.convert_json(given))[1]["content"][0]["output"]["value"]
        yield ui.validate_ui_messages(given)[0]["parts"][0]["output"]
    yield written(value)
    yield ui.assemble([{"type": "data-x", "data": value}])["parts"][0]["data"]


def test_numbers_key_order_and_null_are_exact():
    rng = random.Random(0)
    doubles = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(2000)]
    finite = [number for number in doubles if number - number == 0]
    value = {"z": [2**63, -(2**63) - 1, 10**400, 1.0, -0.0, 5e-324, *finite], "a": None, "m": True}
    assert {repr(result) for result in through_every_door(value)} == {repr(value)}


def test_strings_of_every_width_and_length_are_the_ones_that_python_would_make():
    texts = [
        "a" * before + character * run + "z" * after
        for character in "b\x7f\x80\xff\u0100\uffff\U00010000"
        for before in range(34)
        for run, after in [(0, 0), (1, 0), (1, 23 - before), (20, 17)]
    ]
    data = json.dumps([assistant(call(output=[{text: text} for text in texts]))], ensure_ascii=False).encode()
    output = ui.validate_ui_messages(data)[0]["parts"][0]["output"]
    # Equal strings of different widths compare as different.
    assert output == [{text: text} for text in texts]
    assert [hash(value) for item in output for value in item.values()] == list(map(hash, texts))


def test_other_values_are_written_as_pydantic_writes_them():
    class Model(pydantic.BaseModel):
        snake_case: float = pydantic.Field(alias="camelCase")

    class Colour(enum.Enum):
        RED = "red"

    point = dataclasses.make_dataclass("Point", ["x"])
    value = [
        Model(camelCase=1.5),
        point({1}),
        datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC),
        uuid.UUID(int=1),
        decimal.Decimal("1.10"),
        Colour.RED,
        enum.IntEnum("Level", ["LOW"]).LOW,
        (1, frozenset([2])),
        {1: "a", Colour.RED: "b"},
    ]
    assert written(value) == json.loads(pydantic.TypeAdapter(object).dump_json(value, by_alias=True))
    assert written([float("nan"), float("-inf"), Model(camelCase=float("inf"))]) == [
        None,
        None,
        {"camelCase": None},
    ]


def test_an_ordered_dict_keeps_its_own_order():
    value = collections.OrderedDict(a=1, b=2)
    value.move_to_end("a")
    assert list(written(value)) == ["b", "a"]


def test_a_value_with_no_json_form_is_named():
    with pytest.raises(ui.ValidationError, match="`object` cannot be written") as caught:
        written({"rows": [object()]})
    assert caught.value.path == "chunk.data.rows[0]"


def test_a_model_may_be_a_chunk():
    model = pydantic.create_model(
        "Open", type=(str, "text-start"), id=(str, "t"), providerMetadata=(dict | None, None)
    )
    assert of_sse(ui.encode_sse(model())) == [OPEN]


@pytest.mark.parametrize("form", [tuple, collections.deque, lambda m: {"messages": m}, json.dumps])
def test_messages_come_in_any_container(form):
    assert ui.validate_ui_messages(form([user()])) == [user()]


@pytest.mark.parametrize(
    "form", [bytes, bytearray, memoryview, lambda data: b"\xef\xbb\xbf" + data + b"\r\n"]
)
def test_json_comes_in_any_buffer(form):
    assert ui.validate_ui_messages(form(json.dumps([user("é")], ensure_ascii=False).encode())) == [user("é")]


def test_a_validated_message_is_not_the_argument():
    given = [assistant(call())]
    ui.validate_ui_messages(given)[0]["parts"][0]["state"] = "changed"
    assert given == [assistant(call())]


def test_plain_use_imports_no_pydantic():
    script = "import sys, uimessage; uimessage.assemble(b''); print('pydantic_core' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.parametrize("character", ["\x7f", "\xff", "\u0100", "\uffff", "😀"])
def test_a_string_has_the_narrowest_width_wherever_its_widest_character_stands(character):
    for before in range(40):
        text = "a" * before + character + "z" * (before % 19)
        made = ui.parse_partial_json(json.dumps(text, ensure_ascii=False))
        assert (made, hash(made), made.isascii()) == (text, hash(text), text.isascii())
