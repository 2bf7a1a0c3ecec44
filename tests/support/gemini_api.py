"""Google's generateContent API, as a translation of the scripted server's messages."""

import json
import re

PATH = re.compile(r"/v1beta/models/([^/]+):(streamG|g)enerateContent$")


def conversation(body, named):
    """The request, with the fields of a Messages request that tests look at."""
    offered = [
        it for group in body.get("tools", []) for it in group.get("functionDeclarations", [])
    ]
    return {
        "model": named[1],
        "stream": named[2] == "streamG",
        "system": body.get("systemInstruction", {}).get("parts", ""),
        "tools": offered,
        "messages": [
            {
                "role": it["role"],
                "content": [part.get("text") or json.dumps(part) for part in it["parts"]],
            }
            for it in body["contents"]
        ],
    }


def answer(message, is_streamed):
    """Its content type and its text."""
    text = json.dumps(_response(message))
    return ("text/event-stream", f"data: {text}\n\n") if is_streamed else ("application/json", text)


def _response(message):
    tokens = message["usage"]
    content = {"role": "model", "parts": list(map(_part, message["content"]))}
    return {
        "candidates": [{"content": content, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": tokens["input_tokens"],
            "candidatesTokenCount": tokens["output_tokens"],
            "totalTokenCount": sum(tokens.values()),
        },
    }


def _part(block):
    if block["type"] == "text":
        return {"text": block["text"]}
    return {"functionCall": {"name": block["name"], "args": block["input"]}}
