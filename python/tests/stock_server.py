"""An MCP server of one tool. It uses no SDK, since Data Designer's and ours have other APIs."""

import json
import os
import sys

TOOL = {
    "name": "count_stock",
    "description": "How much of an item is left",
    "inputSchema": {"type": "object", "properties": {"item": {"type": "string"}}},
}

for line in sys.stdin:
    request = json.loads(line)
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "stock", "version": "1"},
        },
        "tools/list": {"tools": [TOOL]},
        "tools/call": {"content": [{"type": "text", "text": f"42 {os.environ['UNIT']}"}]},
    }
    if request["method"] in results:
        answer = {"result": results[request["method"]]}
    else:
        answer = {"error": {"code": -32601, "message": "no such method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
