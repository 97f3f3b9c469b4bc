"""Summaries of a coding agent's sessions, and their events through a reader given in code."""

import json
import os
from pathlib import Path

import data_designer.config as dd
from data_designer.engine.resources.seed_reader import FileContentsSeedReader
from data_designer.interface import DataDesigner

Path("sessions/shop").mkdir(parents=True)
for session in ("one", "two"):
    call = {"type": "tool_use", "id": "t1", "name": "Read", "input": {"path": "cart.py"}}
    turns = [
        ("user", f"Fix bug {session}."),
        ("assistant", [{"type": "thinking", "thinking": "Look first."}, call]),
        ("user", [{"type": "tool_result", "tool_use_id": "t1", "content": "total = 0"}]),
        ("assistant", [{"type": "text", "text": f"Fixed {session}."}]),
    ]
    events = [
        {
            "type": role,
            "sessionId": session,
            "timestamp": f"2026-01-05T10:00:0{second}Z",
            "cwd": "/shop",
            "gitBranch": "main",
            "message": {"role": role, "content": content},
        }
        for second, (role, content) in enumerate(turns)
    ]
    Path(f"sessions/shop/{session}.jsonl").write_text("\n".join(map(json.dumps, events)))

providers = [dd.ModelProvider(name="local", endpoint=os.environ["PROVIDER_URL"])]
models = [dd.ModelConfig(alias="writer", model="writer", provider="local")]
builder = dd.DataDesignerConfigBuilder(models)
builder.with_seed_dataset(
    dd.AgentRolloutSeedSource(path="sessions", format=dd.AgentRolloutFormat.CLAUDE_CODE)
)
builder.add_column(
    dd.LLMTextColumnConfig(
        name="summary",
        prompt="{{ messages[0].content[0].text }} {{ final_assistant_message }}",
        model_alias="writer",
    )
)
results = DataDesigner(model_providers=providers).create(builder, num_records=2)
dataset = results.load_dataset()
assert list(dataset["summary"]) == ["Re: Fix bug one. Fixed one.", "Re: Fix bug two. Fixed two."]
assert list(dataset["tool_call_count"]) == [1, 1]


class EventReader(FileContentsSeedReader):
    output_columns = ["file_name", "event", "role"]  # noqa: RUF012

    def hydrate_row(self, *, manifest_row, context):
        file = super().hydrate_row(manifest_row=manifest_row, context=context)
        for number, line in enumerate(file["content"].splitlines()):
            yield {
                "file_name": file["file_name"],
                "event": number,
                "role": json.loads(line)["type"],
            }


builder = dd.DataDesignerConfigBuilder(models)
builder.with_seed_dataset(dd.FileContentsSeedSource(path="sessions", file_pattern="*.jsonl"))
builder.add_column(dd.ExpressionColumnConfig(name="key", expr="{{ file_name }}#{{ event }}"))
designer = DataDesigner(model_providers=providers, seed_readers=[EventReader()])
dataset = designer.create(builder, num_records=8, dataset_name="events").load_dataset()
assert list(dataset["key"])[3:5] == ["one.jsonl#3", "two.jsonl#0"]
