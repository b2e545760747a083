"""Asks a language model two questions, the second of which depends on the first.

    python examples/chat.py FOLDER_OR_ID

It needs the package's `text` extra, and a decoder in ONNX with its tokenizer.json.
"""

import sys

import offramp.text

llm = offramp.text.load(sys.argv[1])
messages = []
for question in ["What is the capital of France?", "Which river flows through that city?"]:
    print(f"> {question}")
    messages.append({"role": "user", "content": question})
    answer = ""
    # The model's cache still holds the earlier turns, so only the new question is run.
    for piece in llm.generate(messages, max_tokens=24, temperature=0):
        print(piece, end="", flush=True)
        answer += piece
    print()
    messages.append({"role": "assistant", "content": answer})
