"""A provider on loopback, and the vendors' real clients pointed at it."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from anthropic import AsyncAnthropic
from openai import AsyncOpenAI

from models.wire import frames

CUT, HANG = object(), object()
"""As the last of a response's events: break the connection, or wait for the client to."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def start(self, status, content_type):
        self.send_response(status)
        request_id = f"req_{len(self.server.bodies)}"
        headers = {"content-type": content_type, "transfer-encoding": "chunked", "retry-after-ms": "1"}
        for name, value in (headers | {"x-request-id": request_id, "request-id": request_id}).items():
            self.send_header(name, value)
        self.end_headers()

    def send(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.server.requests.append((self.client_address, self.path, self.headers))
        answer = self.server.answers.pop(0)
        if isinstance(answer, int):
            self.start(answer, "application/json")
            self.send(json.dumps({"error": {"type": "slow_down", "message": "Not now."}}).encode())
            return self.send(b"")
        self.start(200, "text/event-stream")
        for event in answer:
            if event is HANG and self.rfile.read() == b"":
                self.server.hung_up.set()
            if event in (CUT, HANG):
                self.close_connection = True
                return None
            self.send(*frames([event]))
        if self.path.endswith("completions"):
            self.send(b"data: [DONE]\n\n")
        return self.send(b"")


@contextmanager
def provider(*answers):
    """Each answer is a list of events, or an HTTP status."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.bodies, server.requests = list(answers), [], []
        server.url, server.hung_up = f"http://127.0.0.1:{server.server_port}", threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def client(format, url, **options):
    return (AsyncAnthropic if format == "anthropic" else AsyncOpenAI)(base_url=url, api_key="key", **options)
