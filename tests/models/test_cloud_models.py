"""Gemini and Bedrock over HTTP: their addresses, their credentials and their SDKs' events."""

import os

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.session import Session
from google.genai.types import GenerateContentResponse

import uimessage as ui
from chat import source, text_of, user
from models.loopback import Answer, provider, refusal
from models.samples import GOOGLE
from models.wire import ALL_EVENTS, ALL_MODULES, answer, bedrock_events, finish, on_the_wire
from uimessage.providers import Endpoint, bedrock, google
from uimessage.testing import Call, Reasoning

pytestmark = pytest.mark.packages

SAME_ID = {"generate_id": lambda: "m"}
ARN = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-opus-5"


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "GEMINI_"))]:
        monkeypatch.delenv(name)


def streaming(format, events):
    kind = "application/vnd.amazon.eventstream" if format == "bedrock" else "text/event-stream"
    return Answer(body=on_the_wire(format, events), content_type=kind)


@pytest.mark.parametrize(
    ("format", "base", "name", "path", "header"),
    [
        (
            "google",
            "",
            "gemini-3-pro",
            "/v1beta/models/gemini-3-pro:streamGenerateContent?alt=sse",
            ("x-goog-api-key", "key"),
        ),
        (
            "google",
            "/v1",
            "tunedModels/a?b",
            "/v1/tunedModels/a%3Fb:streamGenerateContent?alt=sse",
            ("x-goog-api-key", "key"),
        ),
        (
            "google",
            "/v1/projects/p/locations/global",
            "gemini-3-pro",
            "/v1/projects/p/locations/global/publishers/google/models/gemini-3-pro:streamGenerateContent?alt=sse",
            ("x-goog-api-key", "key"),
        ),
        (
            "bedrock",
            "",
            "amazon.nova-pro-v1:0",
            "/model/amazon.nova-pro-v1%3A0/converse-stream",
            ("authorization", "Bearer key"),
        ),
    ],
)
async def test_a_reply_with_a_tool_goes_to_the_models_address(format, base, name, path, header):
    steps = ALL_EVENTS[format](Reasoning("Add."), Call("f", {"a": 1}, "c1")), ALL_EVENTS[format]("Two.")
    with provider(*(streaming(format, events) for events in steps)) as server:
        async with Endpoint(server.url + base, api_key="key") as endpoint:
            model = ALL_MODULES[format].Model(endpoint, name, own={"a": 1})
            messages = await answer(model, [user()], {"f": ui.Tool(execute=lambda input: "Ran.")})
    assert text_of(messages[-1]) == "Two."
    assert [(at, headers[header[0]]) for _, at, headers in server.requests] == [(path, header[1])] * 2
    assert (server.bodies[1]["own"], b"Ran." in server.raw_bodies[1]) == ({"a": 1}, True)
    assert (b'"c1"' in server.raw_bodies[1]) == ("projects" not in base)


async def test_bedrock_is_asked_as_botocore_would_ask_and_its_events_read_the_same():
    credentials, events = (
        Credentials("id", "secret"),
        bedrock_events(Reasoning("Hm."), "Hi.", Call("f", {"a": 1}, "c")),
    )

    def sign(method, url, body):
        SigV4Auth(credentials, "bedrock", "us-east-1").add_auth(request := AWSRequest(method, url, data=body))
        return request.headers

    with provider(*[streaming("bedrock", events)] * 2) as server:
        async with Endpoint(server.url, auth=sign) as endpoint:
            ours, _ = await finish(
                ui.stream_text(bedrock.Model(endpoint, ARN), "hi", tools={"f": ui.Tool()}), **SAME_ID
            )
        keys = {"aws_access_key_id": "id", "aws_secret_access_key": "secret"}
        client = Session().create_client("bedrock-runtime", "us-east-1", endpoint_url=server.url, **keys)
        theirs = [*client.converse_stream(modelId=ARN, **server.bodies[0])["stream"]]
        client.close()
    (_, path, headers), (_, their_path, _) = server.requests
    assert (path, server.bodies[0]) == (their_path, server.bodies[1])
    assert headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=id/")
    chunks, _ = await finish(bedrock.from_stream(theirs, model=ARN), **SAME_ID)
    assert chunks == ours


@pytest.mark.parametrize("name", ["signed-text", "signed-call", "image"])
async def test_googles_sdk_objects_read_as_their_bytes_do(name):
    objects = source(*map(GenerateContentResponse.model_validate, GOOGLE[name]))
    from_objects, from_bytes = [
        (await finish(google.from_stream(each), **SAME_ID))[0] for each in (objects, GOOGLE[name])
    ]
    assert from_objects == from_bytes


@pytest.mark.parametrize(
    ("format", "refused", "code"),
    [
        (
            "google",
            refusal(429, {"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "No."}}),
            "RESOURCE_EXHAUSTED",
        ),
        (
            "bedrock",
            refusal(429, {"message": "No."}, x_amzn_errortype="ThrottlingException:a"),
            "ThrottlingException",
        ),
    ],
)
async def test_a_refusal_has_the_providers_code(format, refused, code):
    with provider(refused) as server:
        async with Endpoint(server.url, api_key="key", max_retries=0) as endpoint:
            _, end = await finish(
                ui.stream_text(ALL_MODULES[format].Model(endpoint, "m"), "hi"), on_error=str
            )
    assert (end.outcome.error.status, end.outcome.error.code) == (429, code)


@pytest.mark.parametrize(("format", "words"), [("google", "GOOGLE_API_KEY"), ("bedrock", "AWS_REGION")])
async def test_a_missing_setting_is_named_before_anything_is_sent(format, words):
    _, end = await finish(ui.stream_text(ALL_MODULES[format].Model(Endpoint(), "m"), "hi"), on_error=str)
    assert words in str(end.outcome.error)
