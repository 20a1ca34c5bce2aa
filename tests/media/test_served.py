"""`hs.served` against a server on loopback, with the faults that real ones have."""

import json
import logging
import pickle
import signal
import threading
import time
import traceback
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from media.servers import ANSWER, PASSAGES, completion, late, split

import harsanyi as hs
from harsanyi._cli import main
from harsanyi._core.lattice import mask_range

pytest.importorskip("openai")

KEY = "sk-test-0123456789"
MASKS = mask_range(0, 32, 5)
BATH = 6.0 * (MASKS[:, 0] & (MASKS[:, 1] | MASKS[:, 2])) - 3
SOON = {"retry-after-ms": 1}


def bath(model, **options):
    return hs.answer(model, "Where?", PASSAGES, span="Bath", **options)


def logprobs(reply):
    return reply["choices"][0]["logprobs"]


def test_it_generates_and_scores_with_a_few_requests_at_once_in_any_order(serve):
    server = serve(late)
    game = bath(hs.served(server.url, "toy", concurrency=3))
    assert game.answer == ANSWER
    np.testing.assert_allclose(hs.explain(game)(MASKS), BATH, atol=1e-6)
    assert len(server.asked) == 32 + 2 and 1 < server.most_open <= 3
    assert {(asked["model"], asked["temperature"]) for asked in server.asked} == {("toy", 0)}


def test_rate_limits_errors_and_cut_replies_are_asked_again(serve):
    def faulty(asked, number):
        reply = completion(asked)
        whole = json.dumps(reply).encode()
        if number in (1, 14, 25) and asked.get("echo"):
            for column in logprobs(reply).values():
                del column[-3:]
        faults = {
            8: (429, SOON, json.dumps({"error": "slow down", "request": asked}).encode()),
            9: (503, SOON, b"busy"),
            11: whole[:40],
            17: (200, {"Content-Length": len(whole)}, whole[:40]),
            20: {"choices": []},
            22: reply | {"choices": [{"text": "", "logprobs": {"tokens": 1}}]},
        }
        return faults.get(number, reply)

    game = bath(hs.served(serve(faulty).url, "toy"))
    np.testing.assert_allclose(game(MASKS), BATH, atol=1e-6)


@pytest.mark.parametrize("ending", [ConnectionError, KeyboardInterrupt])
def test_paid_calls_survive(ending, serve, request):
    # A shell's background jobs start with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def failing(asked, number):
        if number != 14:
            return completion(asked)
        if ending is ConnectionError:
            return 429, SOON, b"slow down"
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.1)
        return completion(asked)

    server = serve(failing)
    model = hs.served(server.url, "toy", retries=0)
    with pytest.raises(ending):
        hs.explain(bath(model))
    assert len(server.asked) < 32
    np.testing.assert_allclose(hs.explain(bath(model))(MASKS), BATH, atol=1e-6)
    assert len(server.asked) == 32 + 2 + (ending is ConnectionError)


def test_a_cache_serves_a_later_process_but_not_another_model(serve, tmp_path):
    server, path = serve(), tmp_path / "calls.jsonl"
    bath(hs.served(server.url, "toy", cache=path))(MASKS[:20])
    path.write_text(path.read_text()[:-9])  # the process was killed while it wrote
    before = len(server.asked)
    np.testing.assert_allclose(bath(hs.served(server.url, "toy", cache=path))(MASKS), BATH)
    assert len(server.asked) - before == 11 + 1 + 1  # the rest, the cut one, and one to compare
    assert "Showers" not in path.read_text() and path.stat().st_mode & 0o077 == 0
    server.reply = lambda asked, number: completion(asked, lambda *_: -1.0)
    with pytest.raises(ValueError, match="another model's"):
        bath(hs.served(server.url, "toy", cache=path))
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="no cache of calls"):
        hs.served(server.url, "toy", cache=tmp_path / "notes.txt")


def without_logprobs(reply):
    reply["choices"][0]["logprobs"] = None


def as_llama_cpp(reply):
    reply["choices"][0]["logprobs"] = {"content": [{"token": " She", "logprob": -0.1}]}


def only_generated(reply):
    reply["choices"][0]["logprobs"] = {key: rows[-1:] for key, rows in logprobs(reply).items()}


def with_nulls(reply):
    logprobs(reply)["token_logprobs"][:-1] = [None] * (len(logprobs(reply)["tokens"]) - 1)


def shifted(reply):
    logs = logprobs(reply)
    del logs["tokens"][-1], logs["token_logprobs"][0], logs["top_logprobs"][0]


@pytest.mark.parametrize(
    "fault", [without_logprobs, as_llama_cpp, only_generated, with_nulls, shifted]
)
def test_a_server_that_cannot_score_a_prompt_is_refused_on_the_first_call(fault, serve):
    server = serve(lambda asked, number: fault(reply := completion(asked)) or reply)
    cause = "one token late" if fault is shifted else "no log-probabilities for the prompt"
    with pytest.raises(ValueError, match=cause):
        bath(hs.served(server.url, "toy"))
    assert len(server.asked) == 1


def test_a_server_that_says_it_cannot_echo_is_not_asked_again(serve):
    server = serve(lambda *_: (500, SOON, b'{"error": {"message": "Only no echo is supported"}}'))
    with pytest.raises(ConnectionError, match=r"Only no echo.*no log-probabilities for the prompt"):
        bath(hs.served(server.url, "toy"))
    assert len(server.asked) == 1


@pytest.mark.parametrize(
    "spell",
    [
        lambda token: [token.replace(" ", "▁")],
        lambda token: [token] if token.isascii() else ["", ""],
        lambda token: [token] if token.isascii() else ["", token],
        lambda token: [token] if token.isascii() else ["å¾", "Ī"],
        lambda token: [token] if token.isascii() else ["\ufffd", "\ufffd"],
        lambda token: [token] if token.isascii() else ["bytes:\\xe5\\xbe", "bytes:\\x88"],
    ],
)
def test_tokens_in_other_spellings_are_placed_in_the_answer(spell, serve):
    def respelled(asked, number):
        reply = completion(asked, lambda *pair: -2.0 * (pair[1] == "很") - 0.5, start=["<s>"])
        logs = logprobs(reply)
        pairs = zip(logs["tokens"], logs["token_logprobs"], strict=True)
        pairs = [(piece, log and log / len(spell(t))) for t, log in pairs for piece in spell(t)]
        logs["tokens"], logs["token_logprobs"] = zip(*pairs, strict=True)
        del logs["top_logprobs"]
        return reply

    model = hs.served(serve(respelled).url, "toy")
    options = {"answer": "好。很, so good", "template": "{context}{question}\n"}
    games = hs.answer(model, "?", ["é a", "b"], span=[None, "好。", "很", "o go"], **options)
    logs = [-np.logaddexp(0, -game([1, 0])) for game in games]
    assert logs == pytest.approx([-5.0, -1.0, -2.5, -1.0])


@pytest.mark.parametrize("adds_start", [True, False])
def test_a_chat_reaches_the_model_as_its_templates_own_tokens(
    adds_start, serve, llama_chat, caplog
):
    def tokenised(asked, number):
        reply = completion(asked, start=["<s>"] * adds_start)
        ids = llama_chat.encode(asked["prompt"], add_special_tokens=adds_start)
        reply["usage"]["prompt_tokens"] = len(ids)
        return reply

    server = serve(tokenised)
    messages = [{"role": "user", "content": "{context} {a}?"}]
    hs.answer(hs.served(server.url, "toy", tokenizer=llama_chat), messages, ["it"], answer="cat")
    scored = {asked["prompt"] for asked in server.asked if asked["prompt"].endswith("cat")}
    assert scored == {"<s>" * (not adds_start) + "[INST] it {a}? [/INST] cat"}
    assert not caplog.text


def test_an_answer_that_is_cut_off_is_warned_of(serve):
    with pytest.warns(hs.HarsanyiWarning, match="not finished after 5 tokens"):
        game = bath(hs.served(serve().url, "toy"), max_new_tokens=5)
    assert game.answer == "".join(split(ANSWER)[:5])


def test_nothing_goes_anywhere_but_to_the_url(serve, monkeypatch):
    server, other = serve(), serve()
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy", "OPENAI_BASE_URL"):
        monkeypatch.setenv(name, other.url.removesuffix("/v1"))
    for name in ("NO_PROXY", "no_proxy", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv(
        "OPENAI_CUSTOM_HEADERS", "Authorization: private\nHost: private\nX-A: private"
    )
    bath(hs.served(server.url.removesuffix("v1"), "toy"))
    assert set(server.paths) == {"/v1/completions"} and "private" not in str(server.headers)
    assert "authorization" not in server.headers[0]
    server.reply = lambda *_: (307, {"Location": other.url + "/completions"}, b"")
    with pytest.raises(ConnectionError, match="redirects"):
        bath(hs.served(server.url, "toy"))
    assert not other.asked


@pytest.mark.parametrize("given", ["argument", "environment"])
def test_the_key_is_sent_and_shown_nowhere(given, serve, monkeypatch, caplog, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", KEY if given == "environment" else "another")
    options = {"api_key": KEY if given == "argument" else None, "retries": 0}
    caplog.set_level(logging.DEBUG)
    server = serve()
    model = hs.served(server.url, "toy", cache=tmp_path / "calls", **options)
    citations = hs.cite(model, "Where?", PASSAGES[:2])
    assert {headers["authorization"] for headers in server.headers} == {f"Bearer {KEY}"}
    hs.report(citations, tmp_path / "page.html")
    shown = [repr(model), str(citations), citations.to_json(), str(pickle.dumps(citations))]
    quoted = f"bad key {KEY}, Bearer%20{KEY}, \\n{KEY}, {KEY[:15]}...".encode()
    for status in (400, 401, 500):
        server.reply = lambda *_, status=status: (status, {}, quoted)
        with pytest.raises(ConnectionError, match=f"HTTP {status}") as caught:
            bath(hs.served(server.url, "toy", **options))
        assert caught.value.__context__ is None
        shown += traceback.format_exception(caught.value)
    shown += [caplog.text, *(path.read_text("utf-8") for path in tmp_path.iterdir())]
    assert KEY[:15] not in "".join(shown)


def test_a_server_that_hangs_up_or_keeps_silent(serve):
    server = serve(lambda asked, number: time.sleep(0.3) or completion(asked))
    with pytest.raises(ConnectionError, match=r"within 0\.05 seconds"):
        bath(hs.served(server.url, "toy", timeout=0.05, retries=0))
    server.reply = lambda *_: 1 / 0
    with pytest.raises(ConnectionError, match="could not be reached"):
        bath(hs.served(server.url, "toy", retries=0))


def test_a_model_in_use_can_go_to_a_worker(serve):
    model = hs.served(serve().url, "toy")
    bath(model)
    assert bath(pickle.loads(pickle.dumps(model)))(MASKS[0]) == pytest.approx(-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "127.0.0.1/v1"}, "HTTP address"),
        ({"url": f"http://me:{KEY}@127.0.0.1/v1"}, "password"),
        ({"url": f"http://127.0.0.1/v1?key={KEY}"}, "query"),
        ({"api_key": f"{KEY}\nmore"}, "ASCII"),
        ({"model": None}, "name on the server"),
        ({"concurrency": 0}, "at least 1"),
    ],
)
def test_bad_arguments_get_a_plain_message_without_the_key(options, message, serve):
    with pytest.raises((TypeError, ValueError), match=message) as caught:
        hs.served(**{"url": serve().url, "model": "toy"} | options)
    assert KEY not in str(caught.value)


def test_the_command_goes_on_after_a_failure_and_leaves_nothing(serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("notes.txt").write_text(" ".join(PASSAGES))
    server = serve(lambda asked, n: (429, SOON, b"") if n == 20 else completion(asked))
    command = ["answer", "--url", server.url, "toy", "Where?", "notes.txt", "--retries", "0"]
    failed = CliRunner().invoke(main, command)
    assert failed.exit_code == 1 and "HTTP 429" in failed.stderr and "the next run" in failed.stderr
    printed = " ".join(CliRunner().invoke(main, command).stdout.split())
    assert "born in Bath. -> It needs [1], and [2] or [3]. Sources [2] and [3] back each" in printed
    assert "there. -> It rests on [4]. 3. Cats purr. -> It rests on no source" in printed
    assert len(server.asked) == 32 + 2 + 2  # the one that failed, and one to compare the models
    assert not any(Path("cache/harsanyi").iterdir())
