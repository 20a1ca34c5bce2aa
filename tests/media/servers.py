"""An OpenAI-compatible server on loopback, whose model is a function and whose faults are set."""

import json
import math
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ANSWER = " She was born in Bath. It rained there. Cats purr."
PASSAGES = [
    "Ada wrote it.",
    "Ada's birth was in Bath.",
    "Bath is Ada's home town.",
    "Showers fell all day.",
    "The shop is shut.",
]


def planted(before, token):
    """A token's log-probability. "Bath" needs [1], and [2] or [3]; "rained" needs [4]."""
    known = {
        " Bath": "wrote" in before and ("birth" in before or "home" in before),
        " rained": "Showers" in before,
    }
    return -math.log1p(math.exp(3 - 6 * known[token])) if token in known else -0.05


def split(text):
    return re.findall(r" ?\w+|<[^<>\s]+>|.", text, re.S)


def completion(asked, model=planted, answer=ANSWER, start=()):
    """The reply of a server that works. `start` holds the tokens that it puts before a prompt."""
    prompt, new = asked["prompt"], split(answer)[: asked["max_tokens"]]
    given = [*start, *split(prompt)]
    choice = {"index": 0, "text": "".join(new), "logprobs": None}
    choice["finish_reason"] = "stop" if choice["text"] == answer else "length"
    if asked.get("echo"):
        tokens = given + new
        logs = [None, *(model("".join(tokens[:i]), tokens[i]) for i in range(1, len(tokens)))]
        tops = [None, *({token: log} for token, log in zip(tokens[1:], logs[1:], strict=True))]
        choice["logprobs"] = {"tokens": tokens, "token_logprobs": logs, "top_logprobs": tops}
        choice["text"] = prompt + choice["text"]
    return {
        "choices": [choice],
        "usage": {"prompt_tokens": len(given), "completion_tokens": len(new)},
    }


class Server(ThreadingHTTPServer):
    """`reply(asked, number)` gives a dict, bytes, or (status, headers, bytes)."""

    def __init__(self, reply=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.reply = reply or (lambda asked, number: completion(asked))
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.asked, self.headers, self.paths = [], [], []
        self.lock, self.open, self.most_open = threading.Lock(), 0, 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """A client that gave up has closed its connection."""

    def stop(self):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, asked = (
            self.server,
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
        )
        with server.lock:
            server.asked.append(asked)
            server.headers.append({name.lower(): value for name, value in self.headers.items()})
            server.paths.append(self.path)
            number, server.open = len(server.asked), server.open + 1
            server.most_open = max(server.most_open, server.open)
        reply = server.reply(asked, number)
        with server.lock:
            server.open -= 1
        reply = json.dumps(reply).encode() if isinstance(reply, dict) else reply
        status, headers, body = reply if isinstance(reply, tuple) else (200, {}, reply)
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Content-Length": len(body)}
        for name, value in (usual | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def late(asked, number):
    """Every third reply is overtaken by later ones."""
    time.sleep(0.03 * (number % 3 == 0))
    return completion(asked)
