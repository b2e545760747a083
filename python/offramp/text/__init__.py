"""Text from a language model: a thin layer over sessions, a tokeniser and a chat template.

>>> llm = offramp.text.load("folder or hub id")
>>> for piece in llm.generate([{"role": "user", "content": "Hello!"}], max_tokens=200):
...     print(piece, end="")
"""

from offramp.text._generation import Generation
from offramp.text._language_model import LanguageModel, load

__all__ = ["Generation", "LanguageModel", "load"]
