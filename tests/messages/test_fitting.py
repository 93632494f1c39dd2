"""`fit_messages` drops whole turns from the old end, and nothing else."""

import json

import pytest

import uimessage as ui
from chat import assistant, call, user

SYSTEM = {"role": "system", "content": "Be brief."}


def turn(text):
    return ui.convert_to_model_messages(
        [user(text), assistant(call(), {"type": "step-start"}, {"type": "text", "text": "."})]
    )


@pytest.mark.parametrize("encode", [list, json.dumps])
@pytest.mark.parametrize("budget", range(17))
def test_fitting_keeps_system_messages_the_last_turn_and_the_newest_that_fit(encode, budget):
    a, b, c = map(turn, "abc")
    kept = ui.fit_messages(encode([SYSTEM, *a, SYSTEM, *b, *c]), budget, count=lambda _: 1)
    assert kept == [SYSTEM, *a * (budget >= 14), SYSTEM, *b * (budget >= 10), *c]


def test_fitting_leaves_no_gap_and_counts_nothing_beyond_the_budget():
    counted = []
    history = [{"role": "user", "content": text} for text in ("a", "b", "long" * 99, "c", "d")]
    kept = ui.fit_messages(history, 9, count=lambda m: counted.append(m["content"]) or len(m["content"]))
    assert (kept, len(counted)) == (history[3:], 3)


def test_a_history_with_no_user_or_no_message_stays():
    greeting = [{"role": "assistant", "content": "Hello"}]
    assert (ui.fit_messages([], 0), ui.fit_messages(greeting, 0)) == ([], greeting)
    assert ui.fit_messages(greeting + turn("a"), float("inf")) == greeting + turn("a")


IMAGE = {"type": "file", "mediaType": "image/png", "url": "data:image/png;base64," + "A" * 1_000_000}


@pytest.mark.parametrize(
    ("message", "low", "high"),
    [
        (user("word " * 800), 900, 1200),
        (user("語" * 1000), 900, 1200),
        (user() | {"parts": [IMAGE]}, 1500, 1800),
        (assistant(call(output=[{"name": "value"}] * 200)), 900, 1600),
    ],
)
@pytest.mark.parametrize("convert", [ui.convert_to_model_messages, ui.convert_json])
def test_the_estimate_goes_by_what_a_model_reads(message, low, high, convert):
    history = convert([message, user()])
    assert len(ui.fit_messages(history, low)) == 1 < len(ui.fit_messages(history, high))


def test_bad_arguments_are_named():
    with pytest.raises(ui.ValidationError, match="convert_to_model_messages"):
        ui.fit_messages([user()], 10)
    with pytest.raises(ValueError, match="max_tokens"):
        ui.fit_messages([], -1)
    for count in (lambda _: 1 / 0), (lambda _: None), (lambda _: -1):
        with pytest.raises(ui.HookError, match="count failed"):
            ui.fit_messages(turn("a"), 10, count=count)
