"""Run by a Python that has llama-cpp-python: a line of JSON in, and a line of JSON out."""

import json
import sys
from functools import cache

from llama_cpp import Llama

CONTEXT_TOKENS = 8192


@cache
def context_for(task):
    """A context keeps its last prompt, so each task's opening instructions are read once."""
    threads = int(sys.argv[2])
    return Llama(
        sys.argv[1], n_ctx=CONTEXT_TOKENS, n_threads=threads, n_threads_batch=threads, verbose=False
    )


for line in sys.stdin:
    task, messages, max_tokens = json.loads(line)
    made = context_for(task).create_chat_completion(messages, temperature=0, max_tokens=max_tokens)
    print(
        json.dumps({"text": made["choices"][0]["message"]["content"], **made["usage"]}), flush=True
    )
