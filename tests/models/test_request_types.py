"""Every request is one that the vendor's own types allow."""

import itertools

import pytest

import uimessage as ui
from chat import user
from models.chats import MODELS, chat_with
from models.rules import CHECKS
from models.samples import SAMPLES
from models.sdk_types import is_valid
from models.test_lost_content import PDF, PNG, attached, exchange
from models.wire import ALL_EVENTS, ALL_MODULES, decode
from uimessage.testing import Call, Reasoning

pytestmark = pytest.mark.packages

each_format = pytest.mark.parametrize("format", ALL_MODULES)
REPLIES = SAMPLES | {
    name: (name, events(Reasoning("Hm."), "So.", Call("f", {}, "c"))) for name, events in ALL_EVENTS.items()
}


@each_format
def test_the_check_of_request_types_can_fail(format):
    [(key, [message])] = ALL_MODULES[format].to_request([{"role": "user", "content": "a"}]).items()
    content = "parts" if format == "google" else "content"
    assert is_valid(format, {key: [message]})
    for wrong in ({content: [{"type": "text"}]}, {"extra": 1}, {content: 1}):
        assert not is_valid(format, {key: [message | wrong]})


async def test_a_chat_moves_through_all_five_formats_in_every_order():
    for seed, formats in enumerate(itertools.permutations(ALL_MODULES)):
        choices = [[model for model in MODELS if model[0] == format] for format in formats]
        chat = await chat_with([models[seed % len(models)] for models in choices], seed)
        for (format, name), request in dict(chat.requests).items():
            CHECKS[format](request, name)
            assert is_valid(format, request), (seed, request)


@pytest.mark.parametrize(("origin", "events"), REPLIES.values(), ids=REPLIES)
async def test_a_request_after_a_whole_or_stopped_reply_fits_the_vendors_types(origin, events):
    chunks, _ = await decode(origin, events)
    for count in range(len(chunks) + 1):
        history = ui.convert_to_model_messages([user(), ui.assemble(chunks[:count]), user()])
        for format, module in ALL_MODULES.items():
            assert is_valid(format, request := module.to_request(history)), request


@each_format
def test_a_request_with_files_and_results_fits_the_vendors_types(format):
    image = {"type": "file-data", "mediaType": "image/png", "data": PNG}
    pdf = {"type": "file-data", "mediaType": "application/pdf", "data": PDF, "filename": "a.pdf"}
    history = [
        {"role": "system", "content": "Be brief."},
        *attached("image/png", f"data:image/png;base64,{PNG}"),
        *attached("image/png", "https://example.com/a.png"),
        *attached("application/pdf", f"data:application/pdf;base64,{PDF}"),
        *attached("text/plain", "data:text/plain;base64,aGk="),
        *exchange({"type": "content", "value": [{"type": "text", "text": "a"}, image, pdf]}),
        *exchange({"type": "error-json", "value": {"a": 1}}),
        *exchange({"type": "execution-denied"}),
    ]
    assert is_valid(format, ALL_MODULES[format].to_request(history))
