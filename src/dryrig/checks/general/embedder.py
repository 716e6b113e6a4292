"""Measures how alike two texts are in meaning, with a sentence model that runs on this machine.

The libraries for that are optional and slow to import, so they are imported on first use.
"""

from __future__ import annotations

import functools
import json
import math
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dryrig.config import Config
from dryrig.core.errors import DryrigError, InvalidInput, SetupError
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.text import printable, shorten

_ONNX_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
# How many tokens a model reads at once, if its tokenizer does not say.
_DEFAULT_WINDOW = 128
_LOAD_LOCK = threading.Lock()


class Embedder:
    """An ONNX sentence model and its tokenizer."""

    def __init__(self, tokenizer: Path, weights: Path, pooling: Path | None) -> None:
        import onnxruntime  # type: ignore[import-untyped]
        from tokenizers import Tokenizer

        settings = json.loads(tokenizer.read_bytes())
        loaded: Any = Tokenizer.from_str(json.dumps({**settings, "truncation": None, "padding": None}))
        # From tokenizers 1.0 on, a tokenizer is compiled before use.
        self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
        unknown = settings["model"].get("unk_token")
        self._unknown_id = self._tokenizer.token_to_id(unknown) if unknown else settings["model"].get("unk_id")
        # The special tokens that the tokenizer puts before and after every text.
        special, one_word = self._tokenize(""), self._tokenize("a")
        split = next((index for index, token in enumerate(special) if token != one_word[index]), len(special))
        self._prefix, self._suffix = special[:split], special[split:]
        self._window = ((settings.get("truncation") or {}).get("max_length") or _DEFAULT_WINDOW) - len(special)
        self._pools_first_token = bool(pooling and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token"))
        options = onnxruntime.SessionOptions()
        # Trials already run in parallel.
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])
        self._vector = functools.lru_cache(maxsize=256)(self._embed)
        # Fail now if the model does not work.
        self._vector("a")

    def similarity(self, first: str, second: str) -> float:
        """Return the cosine similarity, rounded so that a text has exactly 1 with itself."""
        return round(float(self._vector(first) @ self._vector(second)), 4)

    def _tokenize(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text.encode(errors="replace").decode()).ids)

    def _embed(self, text: str) -> Any:
        """Return a unit vector. A long text is read in windows, weighted by length, so that all of it counts."""
        import numpy

        with_special = self._tokenize(text)
        tokens = with_special[len(self._prefix) : len(with_special) - len(self._suffix)]
        # Any two texts of unknown words would look the same.
        if not tokens or tokens.count(self._unknown_id) * 3 > len(tokens):
            raise InvalidInput(
                f"the sentence model cannot read {shorten(text, 60)!r}; name one for its language under [semantic]"
            )
        windows = numpy.array_split(tokens, math.ceil(len(tokens) / self._window))
        total = sum(len(window) * self._embed_window(window.tolist()) for window in windows)
        return total / numpy.linalg.norm(total)

    def _embed_window(self, tokens: Sequence[int]) -> Any:
        import numpy

        ids = numpy.array([[*self._prefix, *tokens, *self._suffix]], dtype=numpy.int64)
        inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
        needed = {argument.name: inputs[argument.name] for argument in self._session.get_inputs()}
        vector = self._session.run(None, needed)[0][0]
        if vector.ndim > 1:
            vector = vector[0] if self._pools_first_token else vector.mean(axis=0)
        return vector.astype(numpy.float64) / numpy.linalg.norm(vector)


def model_name(config: Config) -> str:
    """Return the name that a grade records, so that the score of another model is not reused."""
    settings = config.settings.semantic
    revision = f"@{settings.revision}" if settings.revision else ""
    file = f":{settings.file}" if settings.file else ""
    return settings.model + revision + file


def load_embedder(config: Config) -> Embedder:
    """Return the configured model, or raise a SetupError that says what to install or fix."""
    settings = config.settings.semantic
    folder, name = config.resolve(settings.model), config.expand(settings.model)
    if not folder.is_dir() and name.startswith((".", "/", "~")):
        raise SetupError(f"[semantic] model: there is no folder {printable(name)}")
    with _LOAD_LOCK:
        loaded = _load(folder if folder.is_dir() else name, settings.revision, settings.file)
    if isinstance(loaded, str):
        raise SetupError(loaded)
    return loaded


@functools.lru_cache(maxsize=4)
def _load(model: Path | str, revision: str | None, file: str | None) -> Embedder | str:
    """Return the model, or why it cannot be loaded. Failures are cached too, so that only one trial waits for them."""
    weight_files = [file] if file else _ONNX_FILES
    try:
        import onnxruntime  # noqa: F401 (if it is missing, fail before any download)

        # The hub's local cache comes before the network.
        for cached in (True, False):
            fetch = functools.partial(_model_file, model, revision, cached=cached)
            weights = next(filter(None, map(fetch, weight_files)), None)
            if weights and (tokenizer := fetch("tokenizer.json")):
                return Embedder(tokenizer, weights, fetch("1_Pooling/config.json"))
    except ImportError as error:
        return f"`similar` needs {error.name}; install it with: pip install 'dryrig[semantic]'"
    except DryrigError as error:
        return str(error)
    except Exception as error:  # These libraries raise many kinds of plain exception.
        cause = shorten(Redactor().text(f"{type(error).__name__}: {error}"), 300)
        return f"the sentence model {model} could not be loaded: {cause}"
    unreachable = "" if isinstance(model, Path) else ", or the hub cannot be reached"
    return (
        f"the sentence model {model} has no tokenizer.json or no {' or '.join(weight_files)}{unreachable}; "
        "set model under [semantic] to an ONNX model's name or folder"
    )


def _model_file(model: Path | str, revision: str | None, name: str, *, cached: bool) -> Path | None:
    """Return the path of one of a model's files, or None if it has no such file."""
    if isinstance(model, Path):
        return model / name if (model / name).is_file() else None
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        return Path(hf_hub_download(model, name, revision=revision, local_files_only=cached))
    except EntryNotFoundError:
        return None
