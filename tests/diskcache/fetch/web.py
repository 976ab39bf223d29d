"""A web server on loopback that misbehaves on request."""

import contextlib
import hashlib
import random
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BODY = random.Random(0).randbytes(300_000)


@dataclass
class Seen:
    path: str
    headers: dict


def etag(body):
    return f'"{hashlib.sha256(body).hexdigest()[:16]}"'


def answer(status, **headers):
    """A step that sends this status and no body."""

    def step(handler):
        handler.begin(status, {"content_length": 0, **headers})

    return step


def send(body=BODY, *, cut=None, ranges=True, if_range=True, most=None, hold=None, **headers):
    """A step that serves `body`.

    It stops after `cut` bytes, first waiting for the event `hold`. It may ignore Range or If-Range,
    or give at most `most` bytes of a range. A header given as None is left out.
    """

    def step(handler):
        fields = {"etag": etag(body), "content_length": len(body), **headers}
        current = handler.headers["If-Range"] in (None, fields["etag"], fields.get("last_modified"))
        status, part = 200, body
        if handler.headers["Range"] and ranges and (current or not if_range):
            start = int(handler.headers["Range"].removeprefix("bytes=").rstrip("-"))
            if start >= len(body):
                return answer(416)(handler)
            status, part = 206, body[start:][:most]
            fields["content_length"] = len(part)
            fields.setdefault("content_range", f"bytes {start}-{start + len(part) - 1}/{len(body)}")
        chunked = fields.get("transfer_encoding")
        handler.begin(status, {**fields, "content_length": None} if chunked else fields)
        sent = part[:cut]
        with contextlib.suppress(ConnectionError):
            handler.wfile.write(b"%x\r\n%b\r\n" % (len(sent), sent) if chunked else sent)
            if hold:
                hold.wait()
            if chunked and sent == part:
                handler.wfile.write(b"0\r\n\r\n")

    return step


def hang_up(handler):
    """A step that closes the connection without a word."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        web = self.server
        with web.lock:
            headers = {name.lower(): value for name, value in self.headers.items()}
            web.seen.append(Seen(self.path, headers))
            step = web.steps.pop(0) if len(web.steps) > 1 else web.steps[0]
        self.close_connection = True
        step(self)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def log_message(self, *arguments):
        pass


class Web(ThreadingHTTPServer):
    """Answers each request with the next of `steps`; the last one repeats."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}/data.bin"
        self.lock = threading.Lock()
        self.steps = [send()]
        self.seen = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    @property
    def ranges(self):
        return [request.headers.get("range") for request in self.seen]
