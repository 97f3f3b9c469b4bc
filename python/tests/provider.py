"""A model server on loopback that speaks OpenAI's protocol."""

import base64
import io
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image

USAGE = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}


class Provider(ThreadingHTTPServer):
    """Serves chat, embeddings and images at `url`, inside a `with` block.

    `requests` holds the body of every request, and `headers` its headers. Each waits for `delay`
    seconds. `reply` takes a chat request's body and gives the assistant's text, its whole message
    as a dict, or an HTTP status with which to fail.
    """

    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.headers = []
        self.delay = 0.0
        self.reply = fitting_reply

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


def text_of(message):
    """A message's text, whether it came as a string or as content blocks."""
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(b.get("text", "") for b in content)


def fitting_reply(request):
    """Calls an offered tool once, fills a schema in the prompt, and otherwise echoes the prompt.

    The model `coder` writes Python.
    """
    messages = request["messages"]
    if request.get("tools") and messages[-1]["role"] != "tool":
        tool = request["tools"][0]["function"]
        call = {"name": tool["name"], "arguments": json.dumps(_example(tool["parameters"]))}
        return {"tool_calls": [{"id": "call-1", "type": "function", "function": call}]}
    if schema := _find_schema("\n".join(map(text_of, messages))):
        return f"```json\n{json.dumps(_example(schema))}\n```"
    if request["model"] == "coder":
        return "```python\ndef add(a, b):\n    return a + b\n```"
    return f"Re: {text_of(messages[-1])}"


def _find_schema(prompt):
    for start in (place for place, letter in enumerate(prompt) if letter == "{"):
        try:
            value, _ = json.JSONDecoder().raw_decode(prompt, start)
        except ValueError:
            continue
        if "properties" in value:
            return value
    return None


def _example(schema, root=None):
    root = root or schema
    if "$ref" in schema:
        return _example(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "enum" in schema:
        return schema["enum"][-1]
    if "anyOf" in schema:
        return _example(schema["anyOf"][0], root)
    if "properties" in schema:
        return {name: _example(part, root) for name, part in schema["properties"].items()}
    if "items" in schema:
        return [_example(schema["items"], root)]
    return {"integer": 3, "number": 2.5, "boolean": True}.get(schema.get("type"), "plain words")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        # Some tests stop the client in the middle of a request.
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True

    def do_GET(self):
        """It lists no batches, and takes none."""
        self._send({"data": []})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.headers.append(self.headers)
        time.sleep(self.server.delay)
        if self.path.endswith("/embeddings"):
            texts = request["input"] if isinstance(request["input"], list) else [request["input"]]
            data = [{"index": i, "embedding": [len(t) + 0.5, 0.25]} for i, t in enumerate(texts)]
            self._send({"data": data, "usage": USAGE})
        elif self.path.endswith("/images/generations"):
            Image.new("RGB", (2, 2)).save(picture := io.BytesIO(), "PNG")
            self._send({"data": [{"b64_json": base64.b64encode(picture.getvalue()).decode()}]})
        else:
            self._chat(request)

    def _chat(self, request):
        reply = self.server.reply(request)
        if isinstance(reply, int):
            return self._send({"error": {"message": f"the test's status {reply}"}}, reply)
        fields = reply if isinstance(reply, dict) else {"content": reply}
        message = {"role": "assistant", "content": None, **fields}
        calls = message.get("tool_calls")
        choice = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
        if not request.get("stream"):
            return self._send({"choices": [{**choice, "message": message}], "usage": USAGE})
        if calls:
            message["tool_calls"] = [{"index": i, **call} for i, call in enumerate(calls)]
        chunk = json.dumps({"choices": [{**choice, "delta": message}], "usage": USAGE})
        self._send(f"data: {chunk}\n\ndata: [DONE]\n\n")

    def _send(self, body, status=200):
        is_stream = isinstance(body, str)
        data = (body if is_stream else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)
