"""A server on this machine that speaks OpenAI's chat protocol, and says back what it is told."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Echo(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = request["messages"][-1]["content"]

        def reply(kind, **choice):
            choices = [{"index": 0, "finish_reason": "stop", **choice}]
            return json.dumps(
                {"id": "1", "object": kind, "created": 1, "model": "m", "choices": choices}
            )

        if request.get("stream"):
            chunks = [reply("chat.completion.chunk", delta={"content": w}) for w in text.split()]
            kind, body = "text/event-stream", "".join(f"data: {c}\n\n" for c in [*chunks, "[DONE]"])
        else:
            message = {"role": "assistant", "content": text}
            kind, body = "application/json", reply("chat.completion", message=message)
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextmanager
def chat_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
