"""An upstream that answers with whatever a test gives it, for what the simulator would never do."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def frames(*events):
    return [f"data: {json.dumps(each)}\n\n".encode() for each in events]


class Scripted(ThreadingHTTPServer):
    """Each of `replies` is JSON, or a status, headers and the parts of a body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.base_url, self.replies, self.requests = f"http://127.0.0.1:{self.server_port}/v1", [], []
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()

    def stream(self, parts):
        self.replies.append((200, {"Content-Type": "text/event-stream"}, parts))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, self.headers, body))
        reply = self.server.replies.pop(0)
        status, headers, parts = (200, {}, [json.dumps(reply).encode()]) if isinstance(reply, dict) else reply
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json"} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            for part in parts:
                self.wfile.write(part)

    do_GET = do_POST

    def log_message(self, *_):
        pass
