"""The Responses API, which Codex speaks, as a translation of the scripted server's messages."""

import json


def conversation(body):
    """The request, with the fields of a Messages request that tests look at."""
    items = body["input"]
    offered = [*body.get("tools", []), *(tool for it in items for tool in it.get("tools", []))]
    return {
        "model": body["model"],
        "stream": True,
        "system": body.get("instructions", ""),
        "tools": [{"name": tool.get("name") or tool["type"]} for tool in offered],
        "messages": [{"content": it.get("content") or it.get("output")} for it in items],
    }


def events(message):
    tokens = message["usage"]
    yield {"type": "response.created", "response": {"id": message["id"]}}
    for block in message["content"]:
        yield {"type": "response.output_item.done", "item": _item(block)}
    usage = {**tokens, "total_tokens": sum(tokens.values())}
    yield {"type": "response.completed", "response": {"id": message["id"], "usage": usage}}


def _item(block):
    if block["type"] == "text":
        content = [{"type": "output_text", "text": block["text"]}]
        return {"type": "message", "role": "assistant", "content": content}
    namespace, _, name = block["name"].rpartition(".")
    call = {"call_id": block["id"], "name": name, "namespace": namespace or None}
    # Code mode and apply_patch take plain text.
    if isinstance(block["input"], str):
        return {"type": "custom_tool_call", **call, "input": block["input"]}
    return {"type": "function_call", **call, "arguments": json.dumps(block["input"])}
