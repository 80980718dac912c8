"""One dense vector for a passage or a question."""

from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphqa.errors import GraphQAError
from graphqa.storage.files import file_fingerprint
from graphqa.text.pretrained import hub_errors, load_pretrained, weights_fingerprint

#: all-MiniLM-L6-v2 with int8 weights, which a CPU runs about twice as fast.
DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
MAX_PIECES = 256
_ONNX_WEIGHTS = "onnx/model_quantized.onnx"
_MOST_CHARACTERS_IN_A_PIECE = 30


class Embedding(NamedTuple):
    """
    Attributes:
        vector: The mean of `pieces`, of length 1.
        pieces: The state of each word piece.
        starts: Where each piece begins in the text; -1 for the encoder's own marks.
        cut: Whether the text went on after the last piece.
    """

    vector: np.ndarray
    pieces: np.ndarray
    starts: np.ndarray
    cut: bool


class Embedder:
    """Reads each text alone, on one thread, and may be called from several.

    In a batch, int8 activations would be scaled by the other texts, and an updated corpus would
    differ from a fresh one. On a CPU a batch would not be faster either.
    """

    def __init__(self, name: str, device: Any = "cpu") -> None:
        if name == DEFAULT_ENCODER or (Path(name) / _ONNX_WEIGHTS).is_file():
            self._load_onnx(name)
        else:
            self._load_transformer(name, device)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self._limit)
        self.channels = len(self.embed("a").vector)

    def embed(self, text: str) -> Embedding:
        head = text[: self._limit * _MOST_CHARACTERS_IN_A_PIECE]
        encoded = self._tokenizer.encode(head)
        pieces = self._states(np.array([encoded.ids or [0]]))
        mean = pieces.mean(0)
        starts = np.where(encoded.special_tokens_mask, -1, [start for start, _ in encoded.offsets])
        cut = bool(encoded.overflowing) or len(head) < len(text)
        return Embedding(mean / max(float(np.linalg.norm(mean)), 1e-9), pieces, starts, cut)

    def _load_onnx(self, name: str) -> None:
        import onnxruntime
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from tokenizers import Tokenizer

        def fetch(file: str) -> str:
            if Path(name).is_dir():
                return str(Path(name) / file)
            # Once it is here, the hub is not asked again: a newer file would fit no corpus.
            cached = try_to_load_from_cache(name, file)
            return cached if isinstance(cached, str) else hf_hub_download(name, file)

        with hub_errors(name, "encoder"):
            weights, vocabulary = fetch(_ONNX_WEIGHTS), Path(fetch("tokenizer.json"))
            self._tokenizer = Tokenizer.from_buffer(vocabulary.read_bytes())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        wanted = [entry.name for entry in session.get_inputs()]

        def states(ids: np.ndarray) -> np.ndarray:
            given = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
            return session.run(None, {key: given.get(key, 0 * ids) for key in wanted})[0][0]

        self._states, self._limit = states, MAX_PIECES
        self.fingerprint = file_fingerprint(Path(weights))

    def _load_transformer(self, name: str, device: Any) -> None:
        import torch

        tokenizer, model = load_pretrained(name, "AutoModel", "encoder")
        if not tokenizer.is_fast:
            raise GraphQAError(f"'{name}' has no fast tokenizer. Choose another --set encoder=.")
        self.fingerprint = weights_fingerprint(model)
        encoder = (model.get_encoder() if model.config.is_encoder_decoder else model).to(device)

        def states(ids: np.ndarray) -> np.ndarray:
            with torch.no_grad():
                output = encoder(input_ids=torch.from_numpy(ids).to(device))
            return output.last_hidden_state[0].float().cpu().numpy()

        self._tokenizer, self._states = tokenizer.backend_tokenizer, states
        self._limit = min(MAX_PIECES, tokenizer.model_max_length)


@lru_cache(maxsize=2)
def load_embedder(name: str, device: Any = "cpu") -> Embedder:
    return Embedder(name, device)
