"""A language model behind an OpenAI-compatible server, which generates answers and scores them.

An answer is scored by sending it after its prompt to /completions with `echo` and `logprobs`.
Servers spell tokens in their own ways, and drop special ones, so the answer's tokens are found by
counting: they are those by which the echo of prompt and answer exceeds that of the prompt alone.
"""

import hashlib
import json
import math
import os
import re
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from multiprocessing.pool import ThreadPool
from numbers import Real
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harsanyi._core import checks

ScoredTokens = list[tuple[str, float]]  # each token with its log-probability

_ECHO = {"echo": True, "logprobs": 1, "max_tokens": 1}  # to some servers, 0 tokens means no limit
_HEADERS = ("accept", "accept-encoding", "content-type", "content-length", "user-agent")
_CACHE_HEADER = '{"harsanyi": "calls of a served model", "format": 1}'
_TAIL = 4  # of a prompt's tokens, which may merge with the answer's first
_GENERATED = 4  # tokens that a server may add to finish one character
_GRACE = 5.0  # seconds for which Ctrl-C waits for the replies that are on their way
_SAME_MODEL = 0.02  # the relative gap that rounding may leave in a prompt's log-probability
_BYTES = re.compile(r"^bytes:|\\x[0-9a-f]{2}|<0x[0-9A-F]{2}>|\ufffd")  # parts of a character
# In a server's error, unless that only quotes the request:
_UNSUPPORTED = re.compile(r"""(\becho\b|logprobs)(?!\\*['"]\s*:)""", re.IGNORECASE)
_TELLING = 6  # characters of a key in a row, which no message may hold
_NEEDED = (
    "An answer is scored through /completions with echo and logprobs, as vLLM, SGLang and "
    "llama-cpp-python offer. Chat-only APIs and llama.cpp's own server cannot do that."
)


def served(
    url: str,
    model: str,
    *,
    tokenizer: Any = None,
    api_key: str | None = None,
    concurrency: int = 4,
    timeout: float = 120.0,
    retries: int = 5,
    cache: str | os.PathLike[str] | None = None,
) -> "ServedModel":
    """Make a model for `answer` and `cite` that runs behind an OpenAI-compatible server.

    It remembers every reply, so after a failure or Ctrl-C the same call pays only for the rest.
    Requests go to `url` alone: proxies are not used, and redirects are not followed.

    Args:
        url: the API's address, such as "http://localhost:8000/v1".
        model: the model's name on the server.
        tokenizer: a Hugging Face tokenizer, or its name or folder, for the model's chat template.
        api_key: by default the variable OPENAI_API_KEY, if it is set. "" sends no key.
        concurrency: the most requests at once.
        timeout: the seconds to wait for one reply.
        retries: how often a request is repeated after a rate limit, an error or a cut reply.
        cache: a file that keeps the replies for later processes too. It holds the answer's tokens
            and their log-probabilities, and of the prompt only its last four tokens.
    """
    checks.require("openai", "served")
    if not isinstance(model, str) or not model.strip():
        raise TypeError("model must be the model's name on the server, as a string.")
    return ServedModel(
        _base_url(url),
        model,
        tokenizer,
        _checked_key(os.environ.get("OPENAI_API_KEY", "") if api_key is None else api_key),
        checks.whole_number("concurrency", concurrency),
        checks.positive_number("timeout", timeout),
        checks.whole_number("retries", retries, 0),
        ReplyCache(None if cache is None else Path(cache).expanduser()),
    )


def _base_url(url: object) -> str:
    """The address before /completions. A bad one is not quoted, since it may hold a key."""
    parts = urlsplit(url.strip()) if isinstance(url, str) else None
    if parts is None or parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError('url must be an HTTP address, such as "http://localhost:8000/v1".')
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError(
            "url has a user name, a password or a query, which would show in messages. Leave that "
            "out, and give a key in the variable OPENAI_API_KEY."
        )
    path = re.sub(r"(/chat)?/completions$", "", parts.path.rstrip("/") or "/v1")
    return f"{parts.scheme}://{parts.netloc}{path}"


def _checked_key(key: object) -> str:
    if not isinstance(key, str) or not re.fullmatch(r"[!-~]*", key.strip()):
        raise ValueError("The API key must be a string of ASCII letters, digits and signs.")
    return key.strip()


class ReplyCache:
    """What was read from each reply, by the hash of its request, in memory and in a file."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.replies: dict[str, Any] = {} if path is None else _entries(path)
        self.unchecked = set(self.replies)  # from another process, and so perhaps another model

    def add(self, key: str, value: Any) -> None:
        """Keep a value. Its line is one unbuffered write, so that no two threads' lines mix."""
        self.replies[key] = value
        if self.path is not None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with open(self.path, "ab", buffering=0, opener=partial(os.open, mode=0o600)) as file:
                header = "" if file.tell() else _CACHE_HEADER
                file.write(f"{header}\n{json.dumps([key, value])}".encode())


def _entries(path: Path) -> dict[str, Any]:
    lines = path.read_text("utf-8", "replace").splitlines() if path.exists() else []
    if lines and lines[0] != _CACHE_HEADER:
        raise ValueError(f"{path} exists, and is no cache of calls. Name another file.")
    return dict(filter(None, map(_entry, lines[1:])))


def _entry(line: str) -> tuple[str, Any] | None:
    """None for a line that was cut off when its process ended."""
    try:
        key, value = json.loads(line)
    except (ValueError, TypeError):
        return None
    return key, value


class _BrokenReplyError(Exception):
    """A reply that is cut short or garbled, for which it is worth asking again."""


@dataclass(frozen=True, eq=False, repr=False)
class ServedModel:
    """A language model behind a server, as `served` returns it."""

    url: str
    name: str
    tokenizer: Any
    _key: str
    concurrency: int
    timeout: float
    retries: int
    cache: ReplyCache

    def __repr__(self) -> str:
        return f"served({self.url!r}, {self.name!r})"

    def __getstate__(self) -> dict[str, Any]:
        """A worker opens its own connections."""
        return {name: value for name, value in vars(self).items() if name != "_client"}

    def prompt_length(self, prompt: str) -> int:
        """Count a prompt's tokens as the server reads it, and refuse one that cannot score them."""
        return int(self._prompt_echo(prompt)["counted"])

    def generate(self, prompt: str, most: int) -> tuple[str, bool]:
        """Generate the greedy answer, and say whether it ended within `most` tokens."""
        text, finished = self._ask({"prompt": prompt, "max_tokens": most}, _generated)
        return text, finished

    def answer_tokens(self, prompt: str, answer: str) -> list[str]:
        """Find the tokens into which the server splits an answer after a prompt."""

        def read(reply: Any) -> ScoredTokens:
            alone = self._prompt_echo(prompt)
            try:
                return _beyond_prompt(_echoed(reply, prompt + answer), alone, answer)
            except _BrokenReplyError:  # either echo may be the broken one
                self.cache.replies.pop(self._hash({"prompt": prompt, **_ECHO}), None)
                raise

        return [token for token, _ in self._ask({"prompt": prompt + answer, **_ECHO}, read)]

    def score(self, prompts: Sequence[str], answer: str, tokens: list[str]) -> list[list[float]]:
        """Score the answer's `tokens` after each prompt, with a few requests at once."""

        def ask(prompt: str) -> ScoredTokens:
            read = partial(_matching, sent=prompt + answer, wanted=tokens)
            scored: ScoredTokens = self._ask({"prompt": prompt + answer, **_ECHO}, read)
            return scored

        distinct = list(dict.fromkeys(prompts))
        found = dict(zip(distinct, _concurrently(ask, distinct, self.concurrency), strict=True))
        return [[value for _, value in found[prompt]] for prompt in prompts]

    def _prompt_echo(self, prompt: str) -> Any:
        """The echo of a prompt alone. One from a file is asked again, to compare the models."""
        request, read = {"prompt": prompt, **_ECHO}, partial(_checked_echo, sent=prompt)
        echo, key = self._ask(request, read), self._hash(request)
        if key in self.cache.unchecked:
            now = self._requested(request, read)["total"]
            if not math.isclose(now, echo["total"], rel_tol=_SAME_MODEL):
                raise ValueError(
                    f"The calls in {self.cache.path} are another model's: the prompt had a "
                    f"log-probability of {echo['total']:.1f}, and now has {now:.1f}. Delete it."
                )
            self.cache.unchecked.discard(key)
        return echo

    def _hash(self, request: dict[str, Any]) -> str:
        return hashlib.sha256(json.dumps([self.url, self.name, request]).encode()).hexdigest()

    def _ask(self, request: dict[str, Any], read: Callable[[Any], Any]) -> Any:
        key = self._hash(request)
        if key not in self.cache.replies:
            self.cache.add(key, self._requested(request, read))
        return self.cache.replies[key]

    def _requested(self, request: dict[str, Any], read: Callable[[Any], Any]) -> Any:
        """What `read` makes of the reply. The client's errors hold the key, so they end here."""
        import httpx2
        import openai

        body = {"model": self.name, "temperature": 0, **request}
        for _ in range(self.retries + 1):  # the client repeats what fails, and we what is garbled
            try:
                reply = self._client.post("/completions", body=body, cast_to=httpx2.Response)
                return _read(read, reply.content)
            except _BrokenReplyError as error:
                problem = f"sent a reply that {error}"
            except openai.APIStatusError as error:
                problem = _status_problem(error.status_code, self._without_key(error.response.text))
                break
            except openai.APITimeoutError:
                problem = f"did not reply within {self.timeout:g} seconds. Raise the timeout."
                break
            except openai.APIError as error:
                problem = f"could not be reached: {error.__cause__ or error}. Check that it runs."
                break
        kept = " The calls made so far are kept, and will not be repeated."
        message = f"The server at {self.url} {problem}{kept if self.cache.replies else ''}"
        raise ConnectionError(self._without_key(message))

    def _without_key(self, text: str) -> str:
        """Some servers quote a key that they reject: whole, cut short, or with signs escaped."""
        key = self._key
        if len(key) < _TELLING:
            return re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "[key]", text) if key else text
        marked = list(text)
        for start in range(len(text) - _TELLING + 1):
            if text[start : start + _TELLING] in key:
                marked[start : start + _TELLING] = "\0" * _TELLING
        return re.sub("\0+", "[key]", "".join(marked))

    @cached_property
    def _client(self) -> Any:
        import httpx2
        import openai

        # A transport of our own keeps the environment's proxies out, and its certificates in.
        connection = httpx2.Client(
            transport=httpx2.HTTPTransport(),
            follow_redirects=False,
            event_hooks={"request": [partial(_set_headers, self._key)], "response": [_give_up]},
        )
        weakref.finalize(self, connection.close)
        return openai.OpenAI(
            base_url=self.url,
            api_key="set by the hook",
            http_client=connection,
            timeout=self.timeout,
            max_retries=self.retries,
        )


def _set_headers(key: str, request: Any) -> None:
    """Send the key, and none of the headers that the client takes from the environment."""
    for name in set(request.headers) - set(_HEADERS):
        del request.headers[name]
    request.headers["host"] = request.url.netloc.decode()
    if key:
        request.headers["authorization"] = f"Bearer {key}"


def _give_up(response: Any) -> None:
    """Keep the client from repeating a request that the server says it cannot score."""
    if response.is_error and _UNSUPPORTED.search(response.read().decode(errors="replace")):
        response.headers["x-should-retry"] = "false"


def _concurrently(ask: Callable[[str], Any], prompts: list[str], workers: int) -> list[Any]:
    """`ask` for each prompt. After a failure or Ctrl-C, none starts, and those begun may end."""
    stopped = threading.Event()

    def unless_stopped(prompt: str) -> Any:
        try:
            return None if stopped.is_set() else ask(prompt)
        except Exception:
            stopped.set()
            raise

    # Unlike an executor's, these threads do not keep a process alive while a server hangs.
    with ThreadPool(workers) as pool:
        pending = pool.map_async(unless_stopped, prompts, chunksize=1)
        try:
            return pending.get()
        finally:
            stopped.set()
            pending.wait(_GRACE)


def _status_problem(status: int, body: str) -> str:
    if 300 <= status < 400:
        return f"redirects (HTTP {status}), which is never followed. Give the final address."
    if status in (401, 403):  # its text may quote a part of the key
        return f"refused the key (HTTP {status}). Give the right one in OPENAI_API_KEY."
    if _UNSUPPORTED.search(body):
        remedy = f"So it returns no log-probabilities for the prompt. {_NEEDED}"
    elif status == 429:
        remedy = "Try again later, or with a lower concurrency."
    elif status >= 500:
        remedy = "See its log, and try again."
    else:
        remedy = f"Check the address, the model's name and the prompt's length. {_NEEDED}"
    return f"answered HTTP {status}, {' '.join(body.split())[:300]!r}. {remedy}"


def _read(read: Callable[[Any], Any], content: bytes) -> Any:
    """What `read` makes of a reply, which must have one choice with a text."""
    with suppress(json.JSONDecodeError, UnicodeDecodeError, LookupError, TypeError, AttributeError):
        reply = json.loads(content)
        if len(reply["choices"]) == 1 and isinstance(reply["choices"][0]["text"], str):
            return read(reply)
    raise _BrokenReplyError("is cut short, or is no completion. Check the address.")


def _generated(reply: Any) -> tuple[str, bool]:
    (choice,) = reply["choices"]
    if choice.get("finish_reason") in ("abort", "error", "content_filter"):
        raise _BrokenReplyError(f"it broke off ({choice['finish_reason']}). See its log.")
    return choice["text"], choice.get("finish_reason") != "length"


def _scored(reply: Any) -> ScoredTokens:
    """All tokens of a reply, with NaN for those that have no log-probability."""
    logs = reply["choices"][0].get("logprobs")
    logs = logs if isinstance(logs, dict) else {}
    tokens, values = logs.get("tokens") or [], logs.get("token_logprobs") or []
    if len(tokens) != len(values):
        raise _BrokenReplyError(f"has {len(tokens)} tokens, but {len(values)} log-probabilities.")
    numbers = [float(value) if isinstance(value, Real) else math.nan for value in values]
    return list(zip(map(str, tokens), numbers, strict=True))


def _usage(reply: Any, name: str, default: int) -> int:
    count = (reply.get("usage") or {}).get(name)
    return count if isinstance(count, int) else default


def _echoed(reply: Any, sent: str) -> ScoredTokens:
    """The tokens of the text that was sent, without those that the server then generated."""
    scored, spelled = _scored(reply), ""
    for count, (token, _) in enumerate(scored, 1):
        spelled += token
        if len(spelled) >= len(sent):
            if spelled == sent:
                return scored[:count]
            break
    generated = _usage(reply, "completion_tokens", int(reply["choices"][0]["text"] != sent))
    return scored[: max(len(scored) - generated, 0)]


def _checked_echo(reply: Any, sent: str) -> dict[str, Any]:
    """What is kept of a prompt's echo, if it shows that the server scores prompts."""
    scored = _echoed(reply, sent)
    known = [value for _, value in scored if not math.isnan(value)]
    if not scored or 2 * len(known) < len(scored) - 1:
        raise ValueError(f"The server returns no log-probabilities for the prompt. {_NEEDED}")
    if _is_shifted(reply, sent):
        raise ValueError(
            "The server's log-probabilities for the prompt are one token late, so they are not the "
            "model's. llama-cpp-python does that unless the prompt opens with the model's start "
            "token. Give the tokenizer if its chat template writes one, or use another server."
        )
    return {
        "length": len(scored),
        "counted": _usage(reply, "prompt_tokens", len(scored)),
        "tail": [token for token, _ in scored[-_TAIL:]],
        "total": sum(known),
    }


def _is_shifted(reply: Any, sent: str) -> bool:
    """Whether the likeliest token of each place is more often the next one than its own."""
    (choice,) = reply["choices"]
    tokens, tops = choice["logprobs"]["tokens"], choice["logprobs"].get("top_logprobs") or []
    following = [*tokens[1:], choice["text"].removeprefix(sent)]
    own = late = 0
    for top, token, after in zip(tops, tokens, following, strict=False):
        if top and isinstance(top, dict):
            likeliest = max(top, key=top.__getitem__)
            own, late = own + (likeliest == token), late + (likeliest == after)
    return late > own


def _beyond_prompt(scored: ScoredTokens, alone: Any, answer: str) -> ScoredTokens:
    """The answer's tokens in an echo, given what was kept of the echo of its prompt `alone`."""
    start, merged = alone["length"] - len(alone["tail"]), list(alone["tail"])
    while merged and start < len(scored) and scored[start][0] == merged[0]:
        start, merged = start + 1, merged[1:]
    spelled = "".join(legible(token) for token, _ in scored[start:])
    expected = "".join(map(legible, merged)) + answer
    if start >= len(scored) or _ascii(spelled) != _ascii(expected):
        raise _BrokenReplyError(
            f"ends in the tokens {spelled[-60:]!r}, which are not the answer. Check that prompt "
            "and answer fit the model's length."
        )
    return _complete(scored[start:])


def _matching(reply: Any, sent: str, wanted: list[str]) -> ScoredTokens:
    """The last tokens of an echo, which must be those `wanted`."""
    scored = _scored(reply)
    for stop in (len(_echoed(reply, sent)), *range(len(scored), len(scored) - _GENERATED - 1, -1)):
        last = scored[max(stop - len(wanted), 0) : max(stop, 0)]
        if [token for token, _ in last] == wanted:
            return _complete(last)
    raise _BrokenReplyError(
        "is cut short, or splits the answer into other tokens than after the full prompt. If the "
        "template ends with {context}, end it with text of its own."
    )


def _complete(scored: ScoredTokens) -> ScoredTokens:
    if not all(-math.inf < value < 1e-3 for _, value in scored):
        raise _BrokenReplyError(f"lacks a log-probability for a token of the answer. {_NEEDED}")
    return scored


def legible(token: str) -> str:
    """Spell a server's token as text, without the bytes that are only parts of a character."""
    return _BYTES.sub("", token).replace("▁", " ").replace("Ġ", " ").replace("Ċ", "\n")


def _ascii(text: str) -> str:
    """The characters that every server spells alike."""
    return re.sub(r"[^!-~]", "", text)
