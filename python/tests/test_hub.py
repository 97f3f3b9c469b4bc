"""Uploads through the real `huggingface_hub` to a Hub on loopback."""

import base64
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
from huggingface_hub import DatasetCard, constants
from test_results import ANSWER, COPY, make, numbered, rewrite

from warpline_designer.hub import HuggingFaceHubClient, HuggingFaceHubClientUploadError

REPO = "team/tides"
TOKEN = "hf_of_the_test"


class Hub(BaseHTTPRequestHandler):
    """One dataset repository, whose state is the server's `files` and `is_private`."""

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        if "/tree/" in self.path:
            files = self.server.files
            self.send([{"type": "file", "path": name, "size": 1, "oid": "0"} for name in files])
        elif self.path.startswith(f"/api/datasets/{REPO}") and self.server.is_private is not None:
            self.send({"id": REPO, "private": self.server.is_private})
        else:
            self.send({"error": "not found"}, 404)

    def do_POST(self):
        hub, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        address = f"{hub.url}/datasets/{REPO}"
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.send({"error": "Invalid credentials"}, 401)
        elif self.path == "/api/repos/create" and hub.is_private is not None:
            self.send({"url": address}, 409)
        elif self.path == "/api/repos/create":
            asked = json.loads(body)
            hub.is_private = asked.get("private") or asked.get("visibility") == "private"
            self.send({"url": address})
        elif "/preupload/" in self.path:
            mode = {"uploadMode": "regular", "shouldIgnore": False}
            self.send({"files": [file | mode for file in json.loads(body)["files"]]})
        elif "/commit/" in self.path:
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    hub.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
                elif line["key"] == "deletedFile":
                    del hub.files[line["value"]["path"]]
            self.send({"commitUrl": f"{address}/commit/0", "commitOid": "0"})
        else:
            self.send({})

    def send(self, content, status=200):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.files, server.is_private = {}, None
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        # The library reads HF_ENDPOINT into this when it is imported.
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_only_the_public_parts_of_a_dataset_are_uploaded(tmp_path, hub):
    records = [{"id": row, "note": "LOST" if row == 1 else "fine"} for row in range(4)]
    hidden = {"name": "hidden", "column_type": "expression", "expr": "{{ 'hush' | upper }}"}
    columns = [{**ANSWER, "prompt": "{{ note }}"}, hidden | {"drop": True}]
    replies = [{"prompt_contains": "LOST", "status": 400, "body": "REFUSAL"}]
    chat = {"name": "chat", "processor_type": "schema_transform", "template": {"q": "{{ id }}"}}
    results = make(
        tmp_path, records, columns=columns, replies=replies, processors=[chat], flags=["-f", "csv"]
    )
    assert "REFUSAL" in results.artifact_storage.metadata_file_path.read_text()
    images = results.dataset_path / "images" / "picture"
    images.mkdir(parents=True)
    (images / "0.png").write_bytes(b"picture")
    (images / ".notes").write_text("mine")
    (images / "link.png").symlink_to(tmp_path / "seed.jsonl")

    address = results.push_to_hub(REPO, "About **tides**.", private=True, tags=["sea"])

    assert address == f"{hub.url}/datasets/{REPO}"
    assert hub.is_private
    batches = ["batch_00000.parquet", "batch_00001.parquet"]
    data, chats = ([f"{folder}/{name}" for name in batches] for folder in ("data", "chat"))
    documents = ["README.md", "builder_config.json", "metadata.json"]
    assert set(hub.files) == {*data, *chats, *documents, "images/picture/0.png"}
    assert pd.read_parquet(io.BytesIO(hub.files[data[1]]))["id"].tolist() == [2, 3]
    text = b"".join(hub.files[name] for name in documents).decode()
    assert [it for it in ("LOST", "REFUSAL", "HUSH", TOKEN, str(tmp_path)) if it in text] == []
    metadata = json.loads(hub.files["metadata.json"])
    assert metadata["file_paths"] == {"data": data, "processor-files": {"chat": chats}}
    assert (metadata["actual_num_records"], metadata["drop_reasons"]) == (3, {"rejected": 1})
    card = DatasetCard(hub.files["README.md"].decode())
    assert card.data.tags == ["synthetic", "warpline", "sea"]
    assert card.data.size_categories == ["n<1K"]
    assert [it["data_files"] for it in card.data.configs] == ["data/*.parquet", "chat/*.parquet"]
    assert "About **tides**." in card.text


def test_text_in_the_card_stays_text(tmp_path, hub):
    tags = ["a\n---\nlicense: mit", "b\u2028🌊", "no"]
    results = make(tmp_path, [{"id": 0, "<b>x|[y](z)": 1}])

    results.push_to_hub(REPO, "Has <think> and `<think>`.\n\n<img src=x>", tags=tags)

    card = DatasetCard(hub.files["README.md"].decode())
    assert (card.data.tags[2:], card.data.license) == (tags, None)
    assert "Has &lt;think> and `<think>`.\n\n&lt;img src=x>" in card.text
    assert r"| \<b\>x\|\[y\]\(z\) | int64 |" in card.text


def test_a_second_upload_keeps_no_row_or_value_that_a_processor_removed(tmp_path, hub):
    results = make(tmp_path, [{"id": row, "name": "Ada Byron"} for row in range(4)])
    results.push_to_hub(REPO, "")
    hub.files["LICENSE"] = b"the owner's"
    rewrite(results, pd.DataFrame({"id": [0], "name": ["someone"]}))

    HuggingFaceHubClient.push_to_hub_from_folder(str(results.dataset_path), REPO, "")

    assert [name for name in hub.files if "/" in name] == ["data/batch_00000.parquet"]
    assert "LICENSE" in hub.files
    assert not any(b"Ada Byron" in content for content in hub.files.values())
    assert json.loads(hub.files["metadata.json"])["actual_num_records"] == 1


def test_a_refused_upload_says_why_and_sends_no_file(tmp_path, hub):
    results = make(tmp_path, numbered(1))
    with pytest.raises(HuggingFaceHubClientUploadError, match="OWNER/NAME"):
        results.push_to_hub("tides", "")
    with pytest.raises(HuggingFaceHubClientUploadError, match="no Parquet file at"):
        HuggingFaceHubClient().upload_dataset(REPO, tmp_path, "")
    with pytest.raises(HuggingFaceHubClientUploadError, match="hf auth login"):
        results.push_to_hub(REPO, "", token="hf_wrong")
    assert hub.is_private is None

    hub.is_private = False
    with pytest.raises(HuggingFaceHubClientUploadError, match="exists and is public"):
        results.push_to_hub(REPO, "", private=True)
    assert hub.files == {}


def test_a_processor_cannot_take_the_place_of_the_rows(tmp_path, hub):
    data = {"name": "data", "processor_type": "schema_transform", "template": {"q": "{{ id }}"}}
    results = make(tmp_path, numbered(1), columns=[COPY], processors=[data])

    with pytest.raises(HuggingFaceHubClientUploadError, match="rename the processor"):
        results.push_to_hub(REPO, "")
    assert hub.is_private is None
