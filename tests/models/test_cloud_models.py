"""Gemini and Bedrock over HTTP: their addresses, their credentials and their SDKs' events."""

import os
import traceback

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.session import Session
from google.genai.types import GenerateContentResponse

import uimessage as ui
from chat import source, text_of, user
from models.chats import file
from models.loopback import Answer, provider, refusal
from models.samples import GOOGLE
from models.wire import (
    ALL_EVENTS,
    ALL_MODULES,
    answer,
    bedrock_events,
    finish,
    generation,
    on_the_wire,
    request_for,
)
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


def paused(text, token):
    *events, last = generation({"text": text}, reason="CONTINUATION")
    last["candidates"][0]["continuationToken"] = token
    return [*events, last]


@pytest.mark.parametrize(
    ("last", "reason"), [(generation({"text": " c."}), "stop"), (paused(" c.", "Yg=="), "length")]
)
async def test_gemini_is_asked_for_the_rest_until_it_has_no_new_token(last, reason):
    with provider(paused("A", "YQ=="), paused(" b", "Yg=="), last) as server:
        async with Endpoint(server.url, api_key="key") as endpoint:
            _, end = await finish(result := ui.stream_text(google.Model(endpoint, "gemini-3-pro"), "hi"))
    assert [part.get("text") for part in end.response_message["parts"]] == [None, "A b c."]
    assert (end.finish_reason, result.usage.output_tokens) == (reason, 15)
    assert [body.pop("continuationToken", None) for body in server.bodies] == [None, "YQ==", "Yg=="]
    assert server.bodies[0] == server.bodies[2]


async def test_a_refusal_of_the_rest_fails_the_reply():
    with provider(paused("A", "YQ=="), refusal(401)) as server:
        async with Endpoint(server.url, api_key="key") as endpoint:
            _, end = await finish(ui.stream_text(google.Model(endpoint, "gemini-3-pro"), "hi"))
    assert (end.outcome.error.status, end.response_message["parts"][1]["state"]) == (401, "done")


async def test_geminis_wait_is_read_from_the_body():
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "600.5s"}]
    with provider(refusal(429, {"error": {"code": 429, "details": details}})) as server:
        async with Endpoint(server.url, api_key="key") as endpoint:
            _, end = await finish(ui.stream_text(google.Model(endpoint, "gemini-3-pro"), "hi"))
    assert end.outcome.error.retry_after == 600.5


@pytest.mark.parametrize("ending", ["", "/publishers/google"])
@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("endpoints/1", "projects/p/locations/l/endpoints/1"),
        ("projects/q/locations/l/endpoints/1", "projects/q/locations/l/endpoints/1"),
        ("meta/llama", "projects/p/locations/l/publishers/meta/models/llama"),
    ],
)
def test_a_name_on_vertex_may_say_where_its_model_is(ending, name, path):
    model = google.Model(Endpoint(f"http://127.0.0.1/v1/projects/p/locations/l{ending}", api_key="key"), name)
    assert model.url == f"http://127.0.0.1/v1/{path}:streamGenerateContent?alt=sse"


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"AWS_USE_FIPS_ENDPOINT": "True"},
        {"AWS_ENDPOINT_URL": "http://127.0.0.1:1"},
        {"AWS_ENDPOINT_URL": "http://127.0.0.1:1", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "http://127.0.0.1:2"},
        {
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "http://127.0.0.1:2",
            "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true",
        },
    ],
)
def test_bedrocks_host_is_the_one_that_botocore_picks(settings, monkeypatch):
    """No request is made."""
    for name, value in (settings | {"AWS_CONFIG_FILE": os.devnull}).items():
        monkeypatch.setenv(name, value)
    session = Session()
    partitions = ["us", "us-gov", "cn", "eusc-de", "us-iso", "us-isob", "eu-isoe", "us-isof"]
    for region in (f"{start}-east-1" for start in partitions):
        monkeypatch.setenv("AWS_REGION", region)
        assert bedrock.Model(Endpoint(api_key="key"), "m").url == url_of_botocore(session, region)


def url_of_botocore(session, region=None):
    keys = {"aws_access_key_id": "id", "aws_secret_access_key": "secret"}
    client = session.create_client("bedrock-runtime", region, **keys)
    operation = client.meta.service_model.operation_model("ConverseStream")
    return client._ruleset_resolver.construct_endpoint(operation, {}, {}).url + "/model/m/converse-stream"


AWS_CONFIG = """\
[default]
region = eu-west-1
use_fips_endpoint = true

[profile gateway]
region = us-west-2
endpoint_url = http://127.0.0.1:3

[profile "two words"]
region = us-west-2
endpoint_url = http://127.0.0.1:3
services = ours

[profile direct]
region = us-west-2
services = ours
ignore_configured_endpoint_urls = true

[profile misspelt]
region = us-west-2
services = our

[services ours]
s3 =
  endpoint_url = http://127.0.0.1:4
bedrock_runtime =
  # The gateway.
  endpoint_url = http://127.0.0.1:5/a=b
"""


@pytest.fixture
def aws_config(tmp_path, monkeypatch):
    path = tmp_path / "config"
    path.write_text(AWS_CONFIG)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(path))
    logins = tmp_path / "credentials"
    logins.write_text("[direct]\nregion = eu-central-1\n[keys only]\nregion = eu-north-1\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(logins))
    return path


@pytest.mark.parametrize("profile", ["default", "gateway", "two words", "direct", "keys only"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"AWS_USE_FIPS_ENDPOINT": "false", "AWS_DEFAULT_REGION": "cn-north-1"},
        {"AWS_USE_FIPS_ENDPOINT": "false", "AWS_ENDPOINT_URL": "http://127.0.0.1:1"},
        {"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true"},
    ],
)
def test_a_profile_gives_bedrock_the_host_that_it_gives_botocore(profile, settings, aws_config, monkeypatch):
    """No request is made."""
    for name, value in (settings | {"AWS_PROFILE": profile}).items():
        monkeypatch.setenv(name, value)
    expected = url_of_botocore(Session())
    assert bedrock.Model(Endpoint(api_key="key"), "m").url == expected
    aws_config.write_text(AWS_CONFIG, encoding="utf-8-sig", newline="\r\n")
    assert bedrock.Model(Endpoint(api_key="key"), "m").url == expected


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        ("misspelt", r"names \[services our\], which .*config does not have"),
        ("gatway", r"no \[profile gatway\]"),
    ],
)
def test_a_misspelt_name_does_not_send_a_gateways_request_to_aws(profile, words, aws_config, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_PROFILE", profile)
    with pytest.raises(ValueError, match=words):
        bedrock.Model(Endpoint(api_key="key"), "m")
    assert bedrock.Model(Endpoint("http://127.0.0.1:1"), "m").url.startswith("http://127.0.0.1:1/")


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("[default]\naws_secret_access_key hunter2\n", 2),
        ("key = hunter2\n", 1),
        ("[a]\nb = hunter2\n[a]\n", 3),
    ],
)
def test_a_broken_credentials_file_is_named_and_not_quoted(text, line, aws_config):
    aws_config.with_name("credentials").write_text(text)
    with pytest.raises(ValueError, match=f"credentials:{line}: expected") as caught:
        bedrock.Model(Endpoint(api_key="key"), "m")
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_bedrock_has_other_domains_for_ipv6(monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_USE_DUALSTACK_ENDPOINT", "true")
    assert bedrock.Model(Endpoint(api_key="key"), "m").url.startswith(
        "https://bedrock-runtime.us-east-1.api.aws/"
    )


def test_bedrock_gets_the_latest_five_documents():
    def asking(*numbers):
        return user() | {
            "parts": [file("application/pdf", b"%PDF-1.4\n", f"d{each}.pdf") for each in numbers]
        }

    said = {"role": "assistant", "parts": [{"type": "text", "text": "So."}]}
    messages = request_for("bedrock", [asking(1, 2, 3), said, asking(4, 5), asking(6, 7)])["messages"]
    blocks = [block for each in messages for block in each["content"]]
    assert [block["document"]["name"] for block in blocks if "document" in block] == [
        f"d{n}" for n in range(3, 8)
    ]
    assert "not shown: d1.pdf" in blocks[0]["text"]
    with pytest.raises(ui.ValidationError, match="5 documents"):
        request_for("bedrock", [asking(*range(6))])
