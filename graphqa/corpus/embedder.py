"""One dense vector for a passage or a question."""

import json
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import torch

from graphqa.errors import GraphQAError
from graphqa.storage.files import file_fingerprint
from graphqa.text.encoders import load_encoder
from graphqa.text.pretrained import hub_errors, using_transformers

#: all-MiniLM-L6-v2 with int8 weights, which a CPU runs about twice as fast.
DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
MAX_PIECES = 256
_ONNX_WEIGHTS = "onnx/model_quantized.onnx"
_MOST_CHARACTERS_IN_A_PIECE = 30
_POOLINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": lambda pieces: pieces.mean(0),
    "max": lambda pieces: pieces.max(0),
    "cls": lambda pieces: pieces[0],
    "lasttoken": lambda pieces: pieces[-1],
}
_LOADING = Lock()


class Embedding(NamedTuple):
    """
    Attributes:
        vector: `pieces` pooled, of length 1.
        pieces: The state of each word piece.
        starts: Where each piece begins in the text; below 0 for a prompt or a special token.
        cut: Whether the text went on after the last piece.
    """

    vector: np.ndarray
    pieces: np.ndarray
    starts: np.ndarray
    cut: bool


class _Usage(NamedTuple):
    """How an encoder's makers use it, as sentence-transformers records that."""

    pooling: str = "mean"
    question_prompt: str = ""
    passage_prompt: str = ""
    max_pieces: int = MAX_PIECES
    lower_case: bool = False


class Embedder:
    """Reads each text alone, on one thread, and may be called from several.

    In a batch, int8 activations would be scaled by the other texts, and an updated corpus would
    differ from a fresh one. On a CPU a batch would not be faster either.

    Args:
        pooling: `encoder` follows the encoder's own pooling and prompts, and `mean` ignores them.
    """

    fingerprint: str
    _limit: int

    def __init__(self, name: str, device: Any = "cpu", pooling: str = "encoder") -> None:
        if name == DEFAULT_ENCODER or (Path(name) / _ONNX_WEIGHTS).is_file():
            self._load_onnx(name)
        else:
            self._load_transformer(name, device)
        self._usage = _Usage()
        if name != DEFAULT_ENCODER and pooling == "encoder":
            with hub_errors(name, "encoder"), using_transformers():
                self._usage = _read_usage(name)
        if self._usage != _Usage():
            self.fingerprint += json.dumps(self._usage)
        self._limit = min(self._limit, self._usage.max_pieces)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self._limit)
        self.channels = len(self.embed("a").vector)

    def embed_question(self, text: str, prefix: str = "") -> Embedding:
        return self.embed(text, prefix or self._usage.question_prompt)

    def embed_passage(self, text: str, prefix: str = "") -> Embedding:
        return self.embed(text, prefix or self._usage.passage_prompt)

    def embed(self, text: str, prompt: str = "") -> Embedding:
        head = text[: self._limit * _MOST_CHARACTERS_IN_A_PIECE]
        whole = prompt + head
        encoded = self._tokenizer.encode(whole.lower() if self._usage.lower_case else whole)
        pieces = self._states(np.array([encoded.ids or [0]], np.int64))
        vector = _POOLINGS[self._usage.pooling](pieces)
        starts = [start - len(prompt) for start, _ in encoded.offsets]
        return Embedding(
            vector / max(float(np.linalg.norm(vector)), 1e-9),
            pieces,
            np.where(encoded.special_tokens_mask, -1, starts),
            bool(encoded.overflowing) or len(head) < len(text),
        )

    def _load_onnx(self, name: str) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        with hub_errors(name, "encoder"):
            weights, vocabulary = _fetch(name, _ONNX_WEIGHTS), _fetch(name, "tokenizer.json")
            self._tokenizer = Tokenizer.from_buffer(vocabulary.read_bytes())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        session = onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
        wanted = [entry.name for entry in session.get_inputs()]

        def states(ids: np.ndarray) -> np.ndarray:
            given = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
            return session.run(None, {key: given.get(key, 0 * ids) for key in wanted})[0][0]

        self._states, self._limit = states, MAX_PIECES
        self.fingerprint = file_fingerprint(weights)

    def _load_transformer(self, name: str, device: Any) -> None:
        tokenizer, encoder, self.fingerprint = load_encoder(name, device)

        def states(ids: np.ndarray) -> np.ndarray:
            with torch.no_grad():
                output = encoder(input_ids=torch.from_numpy(ids).to(device))
            return output.last_hidden_state[0].float().cpu().numpy()

        self._tokenizer, self._states = tokenizer.backend_tokenizer, states
        self._limit = min(MAX_PIECES, tokenizer.model_max_length)


def load_embedder(name: str, device: Any = "cpu", pooling: str = "encoder") -> Embedder:
    with _LOADING:
        return _loaded(name, str(device), pooling)


_loaded = lru_cache(maxsize=2)(Embedder)


def _fetch(name: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if Path(name).is_dir():
        return Path(name) / file
    # Once it is here, the hub is not asked again: a newer file would fit no corpus.
    cached = try_to_load_from_cache(name, file)
    return Path(cached if isinstance(cached, str) else hf_hub_download(name, file))


def _read_usage(name: str) -> _Usage:
    from transformers.utils import cached_file

    def read(file: str) -> Any:
        path = cached_file(name, file, _raise_exceptions_for_missing_entries=False)
        return json.loads(Path(path).read_bytes()) if path else {}

    folders = {module["type"].rpartition(".")[2]: module["path"] for module in read("modules.json")}
    if not folders:
        return _Usage()
    pooling = read(f"{folders['Pooling']}/config.json") if "Pooling" in folders else {}
    flags = [key.removeprefix("pooling_mode_") for key, value in pooling.items() if value is True]
    modes = pooling.get("pooling_mode") or [flag for flag in flags if flag != "include_prompt"]
    mode = modes if isinstance(modes, str) else " and ".join(modes)
    mode = mode if " " in mode else mode.partition("_")[0]
    model, reading = read("config_sentence_transformers.json"), read("sentence_bert_config.json")
    prompts = model.get("prompts") or {}
    default = prompts.get(model.get("default_prompt_name"), "")
    passage = next(filter(None, map(prompts.get, ["document", "passage", "corpus"])), default)
    lacking = [
        *(f"a {kind} module" for kind in folders.keys() - {"Transformer", "Pooling", "Normalize"}),
        *[f"the pooling '{mode}'"] * (mode not in _POOLINGS),
        *["pooling without the prompt"] * (pooling.get("include_prompt") is False),
    ]
    if lacking:
        raise GraphQAError(
            f"The encoder '{name}' needs {lacking[0]}, which graphqa lacks. Choose another, or "
            "take the mean of its states with --set pooling=mean."
        )
    limit = min(reading.get("max_seq_length") or MAX_PIECES, MAX_PIECES)
    lower_case = bool(reading.get("do_lower_case"))
    return _Usage(mode, prompts.get("query") or default, passage, limit, lower_case)
