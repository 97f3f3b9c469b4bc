"""The README.md of a dataset on the Hugging Face Hub."""

from __future__ import annotations

import json
import re
from typing import Any

_SIZES = ["n<1K", "1K<n<10K", "10K<n<100K", "100K<n<1M", "1M<n<10M", "10M<n<100M", "100M<n<1B"]
_CODE_OR_TAG_START = re.compile(r"(?<!\\)(`+)(?!`).+?(?<!`)\1(?!`)|<", re.DOTALL)


def write_card(
    *,
    repo_id: str,
    description: str,
    tags: list[str],
    subsets: list[str],
    column_types: dict[str, str],
    metadata: dict[str, Any],
) -> str:
    """`subsets` are the folders of Parquet files, of which the first is the default."""
    rows = metadata["actual_num_records"]
    configs = [
        {"config_name": name, "data_files": f"{_literal_pattern(name)}/*.parquet"}
        for name in subsets
    ]
    front_matter = {
        "size_categories": [_SIZES[min(max(len(str(rows)) - 3, 0), len(_SIZES) - 1)]],
        "tags": list(dict.fromkeys(["synthetic", "warpline", *tags])),
        "configs": [configs[0] | {"default": True}, *configs[1:]],
    }
    summary = f"This is a synthetic dataset of {rows:,} rows, made with warpline."
    if metadata.get("status", "complete") != "complete":
        summary += " Its run was unfinished, so rows are missing."
    kinds = {it["field"]["name"]: it["column_type"] for it in metadata.get("columns", [])}
    lines = [
        "---",
        *(f"{key}: {_yaml_line(value)}" for key, value in front_matter.items()),
        "---",
        "",
        f"# {_plain_text(repo_id.partition('/')[2])}",
        "",
        _without_html(description),
        "",
        summary,
        "",
        "```python",
        "from datasets import load_dataset",
        "",
        *(f'load_dataset("{repo_id}", {json.dumps(name)}, split="train")' for name in subsets),
        "```",
        "",
        "| Column | Type | Made by |",
        "|---|---|---|",
        *(
            f"| {' | '.join(map(_plain_text, [name, data_type, kinds.get(name, '')]))} |"
            for name, data_type in column_types.items()
        ),
        "",
        "`builder_config.json` holds the job, and `metadata.json` the counts of its run.",
    ]
    return "\n".join(lines) + "\n"


def _yaml_line(value: Any) -> str:
    """JSON is YAML, and on one line no text in it can end the front matter."""
    line = json.dumps(value, ensure_ascii=False)
    return re.sub(r"[^ -~\w]", lambda found: f"\\U{ord(found[0]):08x}", line)


def _literal_pattern(name: str) -> str:
    return name.replace("[", "[[]")


def _plain_text(text: str) -> str:
    """Markdown that shows the text as it is, on one line."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", re.sub(r"[\s\x00-\x1f]", " ", text))


def _without_html(markdown: str) -> str:
    """The author's Markdown, in which a tag such as `<think>` shows and does not act."""
    return _CODE_OR_TAG_START.sub(lambda found: found[0] if found[1] else "&lt;", markdown)
