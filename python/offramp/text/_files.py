"""Finds a language model's files in a folder, or fetches them from the Hugging Face hub."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from offramp._errors import InputError, ModelError

# What onnxruntime-genai's builder and Optimum call the model, in order of preference.
_USUAL_FILES = [
    "model.onnx",
    "onnx/model.onnx",
    "decoder_model_merged.onnx",
    "onnx/decoder_model_merged.onnx",
]


@dataclass(frozen=True)
class ModelFiles:
    folder: Path
    model: Path

    def text(self, name: str) -> str | None:
        """A file beside the model, or else at the top of the folder."""
        for path in (self.model.parent / name, self.folder / name):
            if path.is_file():
                try:
                    return path.read_text(encoding="utf-8-sig")
                except (OSError, UnicodeError) as error:
                    raise ModelError(f"{path}: cannot read it as UTF-8: {error}") from None
        return None

    def settings(self, name: str) -> dict[str, Any]:
        """A JSON object; empty if there is no such file."""
        text = self.text(name)
        try:
            found = {} if text is None else json.loads(text)
        except ValueError as error:
            raise ModelError(f"{name} of {self.folder} is not JSON: {error}") from None
        if not isinstance(found, dict):
            raise ModelError(f"{name} of {self.folder}: expected a JSON object")
        return found


def find(source: str | os.PathLike[str], file: str | None) -> ModelFiles:
    folder = Path(source)
    if folder.is_file():
        raise InputError(f"{source} is a file; give its folder, and file={folder.name!r}")
    names = [file] if file else _USUAL_FILES
    if not folder.is_dir():
        if not isinstance(source, str):
            raise InputError(f"there is no folder {source}")
        folder = _download(source, names)
    others = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.onnx"))
    for name in names if file or len(others) != 1 else others:
        if (folder / name).is_file():
            return ModelFiles(folder, folder / name)
    choice = f"; choose one of {', '.join(others)} with file=" if others else ""
    raise ModelError(f"{source} has no ONNX file named {' or '.join(names)}{choice}")


def _download(repository: str, names: list[str]) -> Path:
    """Fetches the settings, and the first of the models that exists, with a progress bar."""
    from huggingface_hub import snapshot_download

    for name in names:
        beside = Path(name).parent
        small = [(at / it).as_posix() for at in {Path(), beside} for it in ("*.json", "*.jinja")]
        try:
            patterns = [*small, name, f"{name}?data*"]
            folder = Path(str(snapshot_download(repository, allow_patterns=patterns)))
        except Exception as error:
            raise InputError(
                f"{repository} is no folder, and the Hugging Face hub did not give it: {error}"
            ) from error
        if (folder / name).is_file():
            break
    return folder
