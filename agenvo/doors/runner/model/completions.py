"""One request to a chat-completions API, and what its answers and errors mean."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from .... import __version__
from ....errors import InputError, Outage, StoreError, shown
from ....net.address import Address
from ....net.service import Answer, Service
from ..respondent import Failed, Unfit
from .providers import Spec

Json = dict[str, Any]
_OVERFLOW = re.compile(
    r"(?i)context[ _](length|size|window)|too long|token count.*exceeds|request too large"
    r"|too many tokens|maximum.{0,20}tokens|reduce the length"
)
_NO_TOOLS = re.compile(
    r"(?i)(not|n't) support.{0,12}(tools|tool use|function)|enable-auto-tool-choice|--jinja"
    r"|(tools?|tool use|tool calling|function calling).{0,20}not (supported|enabled)"
)
_BAD_KEY = re.compile(r"(?i)api[ _-]?key.{0,12}(invalid|not valid|expired)|(invalid|valid) api key")
_NO_MODEL = re.compile(r"(?i)model.{0,120}(not found|not exist)|(unknown|invalid) model")
_NO_CREDIT = re.compile(r"(?i)insufficient_quota|credit balance")
# Servers have many words for an end, and more for breaking off.
_WHOLE = re.compile(r"(?i)stop|end|eos|complete|finish|normal|tool|function|refusal")
_LONGEST_REASON = 300


class Overflow(Exception):
    """The request does not fit the model's context."""


class Down(Exception):
    """It may answer later. If it only limits our rate, `limited` is true."""

    def __init__(self, problem: str, limited: bool = False, seconds: float | None = None) -> None:
        super().__init__(problem)
        self.limited, self.seconds = limited, seconds


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: object  # as they came, which as a rule is JSON in a string


class Completion(NamedTuple):
    model: str
    message: Json  # as it came
    text: str
    calls: list[ToolCall]
    finish: object
    tokens: tuple[int, int]

    @property
    def cut_by(self) -> str:
        """What ended the text before it was whole, or ''."""
        reason = str(self.finish or "stop")
        if reason.startswith("content_filter"):
            return "a content filter"
        if reason == "length":
            return "the model's limit"
        return "" if _WHOLE.match(reason) else f"the server, for {shown(reason)}"


class Endpoint:
    """`hide` takes the keys out of a text."""

    def __init__(self, spec: Spec, hide: Callable[[str], str]) -> None:
        self.spec, self._hide = spec, hide
        self._service = Service(spec.address, "check the address, and that its server is running")
        self.abandon = self._service.abandon
        self._extra: Json = {}
        self._has_tools: bool | None = None  # as llama.cpp's server tells

    def complete(self, messages: list[Json], tools: list[Json], seconds: float) -> Completion:
        fields = {
            "model": self.spec.model,
            "messages": messages,
            **({"tools": tools} if tools else {}),
        }
        answer = self._post(fields, seconds)
        if answer.status == 400 and b"reasoning_effort" in answer.data and not self._extra:
            self._extra = {"reasoning_effort": "none"}  # newer OpenAI models have tools only so
            answer = self._post(fields, seconds)
        elif answer.status == 401 and self.spec.key_command:
            with suppress(InputError):  # it may have printed a key that does not last
                self.spec.fetch_key()
                answer = self._post(fields, seconds)
        found = answer.value()
        try:
            said = self._completion(found) if answer.status == 200 else None
        except (LookupError, TypeError, AttributeError):
            said = None
        if not said:
            raise self._failure(answer)
        if tools and not said.calls and "timings" in found and not self._llama_has_tools():
            raise self._lacks_tools("its template ignores them")
        return said

    def _post(self, fields: Json, seconds: float) -> Answer:
        try:
            answer = self._service.request(
                "POST", "/chat/completions", self._headers(), {**fields, **self._extra}, seconds
            )
        except Outage as error:
            raise Down(str(error)) from None
        except StoreError as error:
            raise Unfit(str(error)) from None
        return answer._replace(data=self._hide(answer.data.decode(errors="replace")).encode())

    def _headers(self) -> dict[str, str]:
        key = {"Authorization": f"Bearer {self.spec.key}"} if self.spec.key else {}
        return {"User-Agent": f"agenvo/{__version__}", **key}

    def _completion(self, found: Any) -> Completion | None:
        choice, usage = found["choices"][0], found.get("usage") or {}
        if choice.get("error") or choice.get("finish_reason") == "error":
            return None
        # A content filter may leave no message.
        given = (choice.get("message") or {}) if choice.get("finish_reason") else choice["message"]
        message, calls = {"role": "assistant", **given}, []
        for number, call in enumerate(message.get("tool_calls") or ()):
            call["id"] = call.get("id") or f"call{number}"
            function = call["function"]
            calls.append(ToolCall(call["id"], str(function.get("name")), function.get("arguments")))
        text = message.get("content") or message.get("refusal") or ""
        if not isinstance(text, str):
            text = "".join(part["text"] for part in text if part.get("type") == "text")
        # Some templates put the opening tag in the prompt.
        unopened = "<think>" not in text and re.search(r"(?m)</think>$", text)
        if unopened or text.lstrip().startswith("<think>"):
            text = text.partition("</think>")[2].lstrip()
        counts = [usage.get(key) for key in ("prompt_tokens", "completion_tokens")]
        read, written = (each if isinstance(each, int) else 0 for each in counts)
        finish = "refusal" if message.get("refusal") else choice.get("finish_reason")
        return Completion(self.spec.name, message, text, calls, finish, (read, written))

    def _llama_has_tools(self) -> bool:
        if self._has_tools is None:
            self._has_tools = True
            root = Service(Address(self.spec.address.name.removesuffix("/v1")), "")
            with suppress(StoreError, LookupError, TypeError):
                found = root.request("GET", "/props", self._headers(), None, 10).value()
                self._has_tools = found["chat_template_caps"]["supports_tool_calls"] is not False
        return self._has_tools

    def _lacks_tools(self, reason: str) -> Unfit:
        remedy = "choose another model, or give --max-steps 0 to use none"
        return Unfit(f"{self.spec.name} can't use tools ({reason}); {remedy}")

    def _failure(self, answer: Answer) -> Exception:
        name, status, key = self.spec.name, answer.status, self.spec.key
        whole = answer.data[:20_000].decode(errors="replace")
        reason = _reason(answer)
        reason = reason.replace(key, "[a key]") if len(key) > 3 else reason
        if status == 401 or (status in (400, 403) and _BAD_KEY.search(whole)):
            # Its reason is left out, since that may quote part of the key.
            source = self.spec.source or "a --key-command after that --model"
            problem = "rejects its key; check" if key else "needs a key; give one by"
            return Unfit(f"{name} {problem} {source}")
        if 300 <= status < 400:
            return Unfit(f"{name} redirects, and the key is not sent on; give its own address")
        if status == 402 or _NO_CREDIT.search(whole):
            return Unfit(f"{name} has no credit left ({reason}); see to the account")
        if status == 413 or (_OVERFLOW.search(whole) and (status != 429 or "too large" in whole)):
            return Overflow(f"can't take in even the shortest prompt ({reason})")
        if _NO_TOOLS.search(whole):
            return self._lacks_tools(reason)
        if status == 429:
            return Down(f"{name} limits requests ({reason})", True, answer.seconds("retry-after"))
        if status in (408, 409) or status >= 500 or (status == 200 and '"error"' in whole):
            return Down(f"{name} fails ({reason}); try later", False, answer.seconds("retry-after"))
        if _NO_MODEL.search(whole) or status in (404, 410):
            remedy = "check the model's name" + ("" if self.spec.provider else ", and the /v1")
            return Unfit(f"{name} is not known there ({reason}); {remedy}")
        if status in (200, 403, 405):
            return Unfit(f"{name} gives no chat completion ({reason}); check the address and key")
        return Failed(f"refused the request ({name}: {reason})")


def _reason(answer: Answer) -> str:
    found = answer.value()
    found = found[0] if isinstance(found, list) and found else found
    for key in ("error", "detail", "message"):
        found = found.get(key, found) if isinstance(found, dict) else found
    text = "" if found is None else found if isinstance(found, str) else json.dumps(found)
    return " ".join([str(answer.status), *text[: 4 * _LONGEST_REASON].split()])[:_LONGEST_REASON]
