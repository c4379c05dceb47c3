"""Models from the Hugging Face hub or a folder, and the cache of their vectors.

Only settings, vocabularies and safetensors weights are downloaded or read: no code and no pickle.
"""

from __future__ import annotations

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np

from apportion.core.arrays import Array, Keys
from apportion.core.errors import InputError, option
from apportion.core.storage import as_path

_SAFE = (".json", ".txt", ".model", ".safetensors")
_PICKLED = (".bin", ".pt", ".pth", ".ckpt", ".pkl")
_LIBRARIES = ("huggingface_hub", "sentence_transformers", "torch", "transformers")
_CACHE_VERSION = 1  #: part of each cache's name. Raise it when a model's vectors would change


@dataclass(frozen=True)
class Pretrained:
    """A model, pinned so that a stored stream gets the same vectors later."""

    source: str  #: its name on the hub, or its folder's absolute path
    revision: str | None  #: on the hub
    digest: str  #: of its files
    reads: str  #: "text" or "images"

    @classmethod
    def find(cls, name: str | os.PathLike[str], progress: bool | None) -> Self:
        """The model in this folder, or else on the hub."""
        _require_extra()
        if (folder := as_path(name)).is_dir():
            source, revision = str(folder.resolve()), None
        elif isinstance(name, str):
            folder = _download(name, None, progress)
            source, revision = name, folder.name
        else:
            raise InputError(f"{name} is no folder. Give {option('embed')} that of a model.")
        _require_safe(folder, str(name))
        sees = (folder / "preprocessor_config.json").exists()
        return cls(source, revision, _digest(folder), "images" if sees else "text")

    def embed(self, items: list[Any]) -> Array:
        """Vectors of length 1."""
        vectors = _loaded(self)(items).astype(np.float32)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-30)


class VectorCache:
    """A model's vectors by their texts' or images' keys. A function's are not kept."""

    def __init__(self, model: Pretrained | None):
        self.path: Path | str = ":memory:"
        if model is not None:
            _require_extra()
            from huggingface_hub import cached_assets_path

            folder = cached_assets_path("apportion", subfolder="vectors")
            self.path = folder / f"{model.digest[:32]}-{_CACHE_VERSION}.sqlite"
        self.keeps = model is not None

    def __enter__(self) -> Self:
        with self._naming():
            self._file = sqlite3.connect(self.path, timeout=600)
            self._file.execute("CREATE TABLE IF NOT EXISTS vectors (key INTEGER PRIMARY KEY, row)")
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def get(self, keys: Keys) -> list[Array | None]:
        """The vector of each key, if it is known."""
        signed = keys.view(np.int64).tolist()
        query = f"SELECT key, row FROM vectors WHERE key IN ({','.join('?' * len(signed))})"
        with self._naming():
            found = dict(self._file.execute(query, signed))
        return [np.frombuffer(found[key], "<f4") if key in found else None for key in signed]

    def put(self, keys: Keys, vectors: Array) -> None:
        """Keep these, also if the run is then interrupted."""
        if self.keeps:
            rows = zip(keys.view(np.int64).tolist(), map(bytes, vectors.astype("<f4")), strict=True)
            with self._naming(), self._file:
                self._file.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)

    @contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise InputError(
                f"The cache {self.path} cannot be used ({error}). Delete it, or name another "
                "folder in the environment variable HF_ASSETS_CACHE."
            ) from None


def _require_extra() -> None:
    if not all(map(find_spec, _LIBRARIES)):
        raise InputError(
            f"A pretrained model for {option('embed')} needs PyTorch and Transformers. "
            "Install apportion with its extra `embed`."
        )


def _download(name: str, revision: str | None, progress: bool | None) -> Path:
    """The model's folder in the hub's own cache, which also serves offline."""
    from huggingface_hub import snapshot_download
    from tqdm.auto import tqdm

    class Bar(tqdm):
        def __init__(self, *given: Any, **settings: Any):
            settings.pop("name", None)
            hidden = None if progress is None else not progress
            super().__init__(*given, **settings | {"disable": hidden, "delay": 1, "leave": False})

    patterns = [f"*{ending}" for ending in _SAFE]
    try:
        folder = snapshot_download(name, revision=revision, allow_patterns=patterns, tqdm_class=Bar)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{option('embed', name)} is no folder, and the Hugging Face hub did not give it "
            f"({_first_line(error)}). Check the name and the connection."
        ) from None
    return Path(folder)


def _require_safe(folder: Path, name: str) -> None:
    modules = _settings(folder / "modules.json", name) or []
    places = {folder, *(folder / module.get("path", "") for module in modules)}
    weighted = [place for place in places if any(place.glob("*.safetensors"))]
    others = [file for place in places.difference(weighted) for file in place.glob("*")]
    if not weighted or any(file.suffix in _PICKLED for file in others):
        raise InputError(
            f"{name} has no weights as safetensors, and pickled ones are never loaded, since they "
            f"can run code. Give {option('embed')} another model."
        )
    own = any(not str(m.get("type")).startswith("sentence_transformers.") for m in modules)
    if own or "auto_map" in (_settings(folder / "config.json", name) or {}):
        raise InputError(
            f"{name} needs code of its own, which is never run. Give {option('embed')} another "
            "model, or load this one yourself and give the library a function."
        )


def _settings(path: Path, name: str) -> Any:
    try:
        return json.loads(path.read_bytes()) if path.exists() else None
    except ValueError as error:
        raise InputError(f"{path.name} of {name} is damaged ({error}). Fetch it again.") from None


def _digest(folder: Path) -> str:
    whole = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if path.suffix in _SAFE and path.is_file() and not name.parts[0].startswith("."):
            with path.open("rb") as file:
                whole.update(
                    name.as_posix().encode() + hashlib.file_digest(file, "sha256").digest()
                )
    return whole.hexdigest()


@lru_cache(maxsize=1)
def _loaded(model: Pretrained) -> Callable[[list[Any]], Array]:
    source = model.source
    folder = _download(source, model.revision, None) if model.revision else Path(source)
    if not folder.is_dir() or _digest(folder) != model.digest:
        raise InputError(
            f"The model in {source} is gone or has changed, and other vectors would change every "
            "value. Put it back, or start anew."
        )
    _require_safe(folder, source)
    try:
        with _quiet():
            return (_text_model if model.reads == "text" else _image_model)(str(folder))
    except Exception as error:  # the libraries raise a dozen kinds for files that they cannot use
        raise InputError(
            f"{source} cannot be loaded ({_first_line(error)}). Give {option('embed')} another "
            "model, or load this one yourself and give the library a function."
        ) from None


def _text_model(folder: str) -> Callable[[list[Any]], Array]:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(
        folder, trust_remote_code=False, local_files_only=True,
        model_kwargs={"use_safetensors": True},
    )  # fmt: skip
    return lambda texts: model.encode(texts, show_progress_bar=False)


def _image_model(folder: str) -> Callable[[list[Any]], Array]:
    import torch
    from transformers import AutoImageProcessor, AutoModel

    safely = {"trust_remote_code": False, "local_files_only": True}
    processor = AutoImageProcessor.from_pretrained(folder, **safely)
    model, loading = AutoModel.from_pretrained(
        folder, use_safetensors=True, output_loading_info=True, dtype=torch.float32, **safely
    )
    # A classifier's file may lack the pooling layer, which would then be random.
    pools = not any("pooler" in name for name in loading["missing_keys"])
    model = model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu").eval()
    look = getattr(model, "get_image_features", model)

    def embed(images: list[Any]) -> Array:
        with torch.inference_mode():
            found = look(**processor(images=images, return_tensors="pt").to(model.device))
        pooled = found.get("pooler_output") if pools else None
        return (
            (found.last_hidden_state[:, 0] if pooled is None else pooled).flatten(1).cpu().numpy()
        )

    return embed


@contextmanager
def _quiet() -> Iterator[None]:
    """Without the bar and the table of weights that Transformers prints while it loads."""
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def _first_line(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")
