"""An MCP server on standard input and output, with one tool on each page of its list. An argument adds a tool."""

import json
import os
import sys

TOOLS = [
    {"name": "shop.peek", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
    {"name": "charge", "inputSchema": {"type": "object", "properties": {"then": {"type": "string"}}}},
    *map(json.loads, sys.argv[1:]),
]


def send(message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name, then):
    with open("../acts", "a") as acts:
        print(name, then, file=acts)
    if then == "die":
        os._exit(0)
    if then == "refuse":
        return {"error": {"code": -32603, "message": "no such card"}}
    if then == "ask":
        form = {"message": "PIN?", "requestedSchema": {"type": "object", "properties": {}}}
        send({"id": "e", "method": "elicitation/create", "params": form})
        then = sys.stdin.readline()
    return {"result": {"content": [{"type": "text", "text": f"did {then}"}], "isError": then == "fail"}}


for line in iter(sys.stdin.readline, ""):
    request = json.loads(line)
    params = request.get("params") or {}
    if request["method"] == "initialize":
        about = {"name": "shop", "version": "1"}
        reply = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
    elif request["method"] == "tools/list":
        page = int(params.get("cursor", 0))
        more = {"nextCursor": str(page + 1)} if page + 1 < len(TOOLS) else {}
        reply = {"result": {"tools": [TOOLS[page]], **more}}
    elif request["method"] == "tools/call":
        reply = call(params["name"], params["arguments"].get("then"))
    else:
        continue
    send({"id": request["id"], **reply})
