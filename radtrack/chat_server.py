"""A client for OpenAI-compatible chat servers, which sends nothing off this machine without consent."""

import ipaddress
import os
from typing import Any
from urllib.parse import urlsplit

import openai

from radtrack.errors import InputError, RadtrackError, examples

RETRIES = 4  # with the client's exponential backoff, after time-outs and the statuses 408, 409, 429 and 5xx
TIMEOUT_SECONDS = 300.0


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def checked_url(url: str, allow_remote: bool) -> str:
    """The API's base URL."""
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname or "", parts.port
    except ValueError:
        raise InputError("The server's URL is not valid. Write it like http://127.0.0.1:8000/v1.") from None
    if parts.username or parts.password or parts.query:
        raise InputError("The server's URL is logged, so it may hold no password or query. Set OPENAI_API_KEY instead.")
    if not is_loopback(host) and not allow_remote:
        raise InputError(
            f"{host} is not this machine, and patient data would be sent to it. "
            "If your data agreement permits that, pass --allow-remote."
        )
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    return parts._replace(path=path or "/v1").geturl()


class ChatServer:
    def __init__(self, url: str, model: str | None, allow_remote: bool) -> None:
        self.url = checked_url(url, allow_remote)
        local = is_loopback(urlsplit(self.url).hostname or "")
        self._client = openai.OpenAI(
            base_url=self.url,
            api_key=os.environ.get("OPENAI_API_KEY") or "none",
            max_retries=RETRIES,
            timeout=TIMEOUT_SECONDS,
            # A redirect or a proxy would take the data to a host that nobody agreed to.
            http_client=openai.DefaultHttpxClient(follow_redirects=False, trust_env=not local),
        )
        self.model = model or self._only_model()

    def complete(self, content: Any, **settings: Any) -> str:
        try:
            answer = self._client.chat.completions.create(
                model=self.model, messages=[{"role": "user", "content": content}], **settings
            )
            text = answer.choices[0].message.content
        except openai.OpenAIError as error:
            raise RadtrackError(self._failure(error)) from None
        except (AttributeError, IndexError, TypeError, ValueError):
            text = None
        if not isinstance(text, str):
            raise RadtrackError(f"{self.url}: the answer held no text. Check the server's log.")
        return text

    def _only_model(self) -> str:
        try:
            models = [model.id for model in self._client.with_options(max_retries=1, timeout=30).models.list()]
        except openai.OpenAIError as error:
            raise InputError(f"{self._failure(error)} If it lists no models, name one with --served-model.") from None
        except (AttributeError, TypeError, ValueError):
            models = []
        if len(models) != 1:
            raise InputError(
                f"{self.url} serves {len(models)} models ({examples(models)}). Name one with --served-model."
            )
        return models[0]

    def _failure(self, error: openai.OpenAIError) -> str:
        # Never the body of the answer: servers quote the request in it.
        if isinstance(error, openai.APIStatusError):
            way_out = "Set OPENAI_API_KEY." if error.status_code in (401, 403) else "Check the server's log."
            return f"{self.url} answered with status {error.status_code}. {way_out}"
        cause = "did not answer in time" if isinstance(error, openai.APITimeoutError) else "cannot be reached"
        return f"{self.url} {cause}. Check that the server is running."
