"""The URL that AWS's SDKs would use for Bedrock, by the environment and the shared files."""

import configparser
import os
import re
from collections.abc import Mapping

from uimessage.providers._service import MissingSetting

_PARTITIONS = {
    "cn-": ("amazonaws.com.cn", "api.amazonwebservices.com.cn"),
    "eusc-": ("amazonaws.eu", "api.amazonwebservices.eu"),
    "us-iso-": ("c2s.ic.gov", "api.aws.ic.gov"),
    "us-isob-": ("sc2s.sgov.gov", "api.aws.scloud"),
    "eu-isoe-": ("cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"),
    "us-isof-": ("csp.hci.ic.gov", "api.aws.hci.ic.gov"),
    "": ("amazonaws.com", "api.aws"),
}
"""How the names of a partition's regions start, and its domains without and with IPv6."""


def _sections(path: str) -> dict[str, Mapping[str, str]]:
    """The sections of an INI file. The parser's own error is left out, since it may quote a key."""
    file = configparser.RawConfigParser()
    try:
        file.read(os.path.expanduser(path), encoding="utf-8-sig")
    except (
        configparser.ParsingError,
        configparser.DuplicateSectionError,
        configparser.DuplicateOptionError,
    ) as error:
        line = error.lineno if hasattr(error, "lineno") else error.errors[0][0]
        raise ValueError(f"{path}:{line}: expected a new [section], or a new `name = value` in one") from None
    return {" ".join(name.replace('"', " ").split()): file[name] for name in file.sections()}


class AwsSettings:
    """The settings of the chosen profile. A variable such as `AWS_REGION` outranks the profile's `region`."""

    def __init__(self) -> None:
        self._path = os.environ.get("AWS_CONFIG_FILE") or "~/.aws/config"
        self._sections = _sections(self._path)
        logins = _sections(os.environ.get("AWS_SHARED_CREDENTIALS_FILE") or "~/.aws/credentials")
        name = os.environ.get("AWS_DEFAULT_PROFILE") or os.environ.get("AWS_PROFILE") or "default"
        section = f"profile {name}"
        if name == "default" and section not in self._sections:
            section = name
        elif self._sections and section not in self._sections and name not in logins:
            # The profile that was meant may name a gateway.
            raise ValueError(f"{self._path} has no [{section}]; check AWS_PROFILE")
        self._profile = {**self._sections.get(section, {}), **logins.get(name, {})}

    def configured_url(self) -> str | None:
        """The URL to use in place of AWS's own, such as a gateway's."""
        if self._is_on("ignore_configured_endpoint_urls"):
            return None
        return (
            os.environ.get("AWS_ENDPOINT_URL_BEDROCK_RUNTIME")
            or os.environ.get("AWS_ENDPOINT_URL")
            or self._url_for_service()
            or self._profile.get("endpoint_url")
        )

    def regional_url(self) -> str:
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        region = region or self._profile.get("region", "")
        if not re.fullmatch(r"[a-z0-9-]+", region):
            raise MissingSetting("no region: set AWS_REGION, as in us-east-1, or give Endpoint a base_url")
        service = "bedrock-runtime-fips" if self._is_on("use_fips_endpoint") else "bedrock-runtime"
        plain, dual = next(domains for start, domains in _PARTITIONS.items() if region.startswith(start))
        return f"https://{service}.{region}.{dual if self._is_on('use_dualstack_endpoint') else plain}"

    def _is_on(self, name: str) -> bool:
        return (os.environ.get(f"AWS_{name.upper()}") or self._profile.get(name, "")).lower() == "true"

    def _url_for_service(self) -> str | None:
        if "services" not in self._profile:
            return None
        name = f"services {self._profile['services']}"
        if name not in self._sections:
            raise ValueError(f"the profile names [{name}], which {self._path} does not have")
        lines = (line.partition("=") for line in self._sections[name].get("bedrock_runtime", "").splitlines())
        return next((value.strip() for key, _, value in lines if key.strip() == "endpoint_url"), None)
