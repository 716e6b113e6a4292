"""How alike two texts are in meaning, by a sentence model that runs on this machine and costs nothing."""

from __future__ import annotations

import functools
import json
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dryrig.config import Config
from dryrig.core.errors import DryrigError, InvalidInput, SetupError
from dryrig.core.redaction import Redactor
from dryrig.core.text import printable, shorten

_ONNX_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
# The tokens that a model reads at once, if its tokenizer does not say.
_WINDOW = 128
_LOADING = threading.Lock()

# The path of one of a model's files, or None if it has no such file.
_Fetch = Callable[[str], Path | None]


class Embedder:
    def __init__(self, tokenizer: Path, weights: Path, pooling: Path | None) -> None:
        import onnxruntime  # type: ignore[import-untyped]
        from tokenizers import Tokenizer

        described = json.loads(tokenizer.read_bytes())
        window = (described.get("truncation") or {}).get("max_length") or _WINDOW
        loaded: Any = Tokenizer.from_str(json.dumps({**described, "truncation": None, "padding": None}))
        # From tokenizers 1.0 on, a tokenizer is compiled before use.
        self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
        unknown = described["model"].get("unk_token")
        self._unknown = self._tokenizer.token_to_id(unknown) if unknown else described["model"].get("unk_id")
        frame, one_word = self._tokens(""), self._tokens("a")
        opening = next((place for place, token in enumerate(frame) if token != one_word[place]), len(frame))
        self._opening, self._closing, self._window = frame[:opening], frame[opening:], window - len(frame)
        self._by_first_token = bool(pooling and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token"))
        options = onnxruntime.SessionOptions()
        # Trials already run side by side.
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])
        self._vector = functools.lru_cache(maxsize=256)(self._embed)
        self._vector("a")

    def similarity(self, one: str, other: str) -> float:
        """The cosine, rounded so that a text is exactly like itself."""
        return round(float(self._vector(one) @ self._vector(other)), 4)

    def _tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text.encode(errors="replace").decode()).ids)

    def _embed(self, text: str) -> Any:
        """A long text is read in pieces, each weighing as much as its length, so no part of it goes unseen."""
        import numpy

        framed = self._tokens(text)
        tokens = framed[len(self._opening) : len(framed) - len(self._closing)]
        # Any two texts of unknown words would look the same.
        if not tokens or tokens.count(self._unknown) * 3 > len(tokens):
            raise InvalidInput(
                f"the sentence model cannot read {shorten(text, 60)!r}; name one for its language under [semantic]"
            )
        pieces = numpy.array_split(tokens, -(-len(tokens) // self._window))
        total = sum(len(piece) * self._read(piece.tolist()) for piece in pieces)
        return total / numpy.linalg.norm(total)

    def _read(self, piece: Sequence[int]) -> Any:
        import numpy

        ids = numpy.array([[*self._opening, *piece, *self._closing]], dtype=numpy.int64)
        known = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
        states = self._session.run(None, {one.name: known[one.name] for one in self._session.get_inputs()})[0][0]
        pooled = states if states.ndim == 1 else states[0] if self._by_first_token else states.mean(axis=0)
        return pooled.astype(numpy.float64) / numpy.linalg.norm(pooled)


def model_name(config: Config) -> str:
    """What a grade records, so that a score of another model is not kept."""
    settings = config.settings.semantic
    return (
        settings.model
        + (f"@{settings.revision}" if settings.revision else "")
        + (f":{settings.file}" if settings.file else "")
    )


def load_embedder(config: Config) -> Embedder:
    """Raises SetupError, saying what to install or mend."""
    settings = config.settings.semantic
    folder, name = config.resolve(settings.model), config.expand(settings.model)
    if not folder.is_dir() and name.startswith((".", "/", "~")):
        raise SetupError(f"[semantic] model: there is no folder {printable(name)}")
    with _LOADING:
        loaded = _loaded(folder if folder.is_dir() else name, settings.revision, settings.file)
    if isinstance(loaded, str):
        raise SetupError(loaded)
    return loaded


@functools.lru_cache(maxsize=4)
def _loaded(model: Path | str, revision: str | None, file: str | None) -> Embedder | str:
    """A failure is remembered too, so that a run of many trials does not wait for the hub in each."""
    try:
        import onnxruntime  # noqa: F401 (missed before anything is downloaded)

        for fetch in [_from_folder(model)] if isinstance(model, Path) else _from_hub(model, revision):
            weights = next(filter(None, map(fetch, [file] if file else _ONNX_FILES)), None)
            if weights and (tokenizer := fetch("tokenizer.json")):
                return Embedder(tokenizer, weights, fetch("1_Pooling/config.json"))
    except ImportError as error:
        return f"`similar` needs {error.name}; install it with: pip install 'dryrig[semantic]'"
    except DryrigError as error:
        return str(error)
    except Exception as error:  # These libraries raise plain exceptions, of many kinds.
        cause = shorten(Redactor().text(f"{type(error).__name__}: {error}"), 300)
        return f"the sentence model {model} could not be loaded: {cause}"
    unreached = "" if isinstance(model, Path) else ", or the hub cannot be reached"
    return (
        f"the sentence model {model} has no tokenizer.json or no {file or ' or '.join(_ONNX_FILES)}{unreached}; "
        "set model under [semantic] to an ONNX model's name or folder"
    )


def _from_folder(folder: Path) -> _Fetch:
    return lambda name: folder / name if (folder / name).is_file() else None


def _from_hub(model: str, revision: str | None) -> list[_Fetch]:
    """The local cache comes first, so that only the first use needs the network."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    def fetch(name: str, *, cached: bool) -> Path | None:
        try:
            return Path(hf_hub_download(model, name, revision=revision, local_files_only=cached))
        except EntryNotFoundError:
            return None

    return [functools.partial(fetch, cached=cached) for cached in (True, False)]
