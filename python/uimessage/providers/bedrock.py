"""Amazon Bedrock's ConverseStream.

`to_request` gives `messages` and any `system`, as the REST API has them: bytes are base64.
"""

from urllib.parse import quote

from uimessage.providers._aws import AwsSettings
from uimessage.providers._events import converted
from uimessage.providers._format import WireFormat
from uimessage.providers._model import BaseModel
from uimessage.providers._service import Key, Service

__all__ = ["Model", "from_stream", "to_request"]

_FORMAT = WireFormat("bedrock", converted)
to_request = _FORMAT.to_request
from_stream = _FORMAT.from_stream


class Model(BaseModel):
    """A model behind an `Endpoint`. `settings` are fields of the body, such as `inferenceConfig`.

    The endpoint's key is a Bedrock API key. For IAM credentials, give it an `auth` that signs.
    """

    format = _FORMAT.name
    _base_url_variable = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"

    def _service(self, base_url: str | None) -> Service:
        path = f"model/{quote(self.name, safe='')}/converse-stream"
        keys = [Key("AWS_BEARER_TOKEN_BEDROCK")]
        if self.client.base_url:
            return Service(self.client.base_url, path, keys)
        aws = AwsSettings()
        configured = aws.configured_url()
        url = configured or aws.regional_url()
        return Service(url, path, keys, instead=url if configured or base_url else None)
