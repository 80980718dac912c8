"""What every source of word vectors offers, and the one for encoders on the Hugging Face hub."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag
from torch.nn.utils.rnn import pad_sequence

from graphqa.errors import GraphQAError
from graphqa.registry import ENCODERS, Settings, register_encoder
from graphqa.text.pretrained import load_pretrained, weights_fingerprint
from graphqa.text.spans import span_means
from graphqa.text.tokens import Tokens, tokenize

_WINDOW = 256
_OVERLAP = 48
_PIECES_IN_BATCH = {"cpu": 2048, "cuda": 32768}


class Encoder(ABC):
    """A frozen map from words to vectors.

    Args:
        name: The value of the `encoder` setting.
        settings: An instance of `settings_type`.
        device: Where to compute.

    Attributes:
        layers: How many vectors a word gets. A model learns a mix of them if there are several.
        channels: The width of each.
        fingerprint: Tells these weights from any others, wherever they are kept.
    """

    settings_type: ClassVar[type[Settings]] = Settings
    layers: int = 1
    channels: int
    fingerprint: str = ""

    def __init__(self, name: str, settings: Any = None, device: torch.device | str = "cpu") -> None:
        self.settings, self.device = settings, torch.device(device)

    @abstractmethod
    def encode(self, texts: Sequence[Tokens]) -> list[Tensor]:
        """A float32 CPU tensor `[words, layers * channels]` for each text, whatever its length.

        A text's vectors do not depend on the other texts, or on earlier calls.
        """

    def word_vectors(self, texts: Sequence[str]) -> list[Tensor]:
        """`[words, channels]` for each text: the mean of the layers."""
        encoded = self.encode([*map(tokenize, texts)])
        return [own.unflatten(1, (self.layers, self.channels)).mean(1) for own in encoded]

    def name_vectors(self, names: Sequence[str]) -> Tensor:
        """`[names, channels]` for words or concepts, such as `ice_cream`, that stand in no text."""
        words = self.word_vectors([name.replace("_", " ") for name in names])
        means = [own.sum(0, keepdim=True) / max(len(own), 1) for own in words]
        return torch.cat([torch.empty(0, self.channels), *means])


def encoder_kind(name: str) -> str:
    """Which registered encoder the `encoder` setting means: it may also be a model or a folder."""
    if name in ENCODERS.all():
        return name
    return "elmo" if any(Path(name).glob("*options.json")) else "hub"


def load_encoder(name: str, device: torch.device | str) -> tuple[Any, Any, str]:
    """A pretrained model's tokenizer, its encoder on the device, and its weights' fingerprint."""
    tokenizer, model = load_pretrained(name, "AutoModel", "encoder")
    if not tokenizer.is_fast:
        raise GraphQAError(f"'{name}' has no fast tokenizer. Choose another --set encoder=.")
    fingerprint = weights_fingerprint(model)
    encoder = model.get_encoder() if model.config.is_encoder_decoder else model
    return tokenizer, encoder.to(device), fingerprint


@register_encoder("hub")
class HubEncoder(Encoder):
    """Gives a word the mean of its pieces' last hidden states.

    A long text is read in overlapping windows, and a piece takes its state from the window in
    which it has more context.
    """

    def __init__(self, name: str, settings: Any = None, device: torch.device | str = "cpu") -> None:
        super().__init__(name, settings, device)
        self.tokenizer, self.model, self.fingerprint = load_encoder(name, device)
        self.channels: int = self.model.config.hidden_size
        self._window = min(_WINDOW, self.tokenizer.model_max_length)
        self._lone_pieces: dict[int, Tensor] = {}

    @torch.no_grad()
    def encode(self, texts: Sequence[Tokens]) -> list[Tensor]:
        if not texts:
            return []
        overlap = min(_OVERLAP, self._window // 4)
        windows = self.tokenizer(
            [tokens.text for tokens in texts],
            max_length=self._window,
            stride=overlap,
            truncation=True,
            return_overflowing_tokens=True,  # so that truncating starts a window and cuts nothing
            return_offsets_mapping=True,
            return_special_tokens_mask=True,
        )
        states = dict(self._hidden_states(windows["input_ids"]))
        text_of = windows["overflow_to_sample_mapping"]
        vectors = []
        for text, group in groupby(range(len(text_of)), key=text_of.__getitem__):
            own = list(group)
            pieces, places = [], []
            for window in own:
                real = [
                    i for i, flag in enumerate(windows["special_tokens_mask"][window]) if not flag
                ]
                start = 0 if window == own[0] else overlap // 2
                stop = len(real) if window == own[-1] else len(real) - (overlap + 1) // 2
                pieces.append(states.pop(window)[real[start:stop]])
                offsets = windows["offset_mapping"][window]
                places += [offsets[i] for i in real[start:stop]]
            vectors.append(_word_means(texts[text], torch.cat(pieces), places))
        return vectors

    @torch.no_grad()
    def name_vectors(self, names: Sequence[str]) -> Tensor:
        """A name is the mean of its pieces, each read as a text of its own.

        A graph has hundreds of thousands of names, and the pieces that spell them are few.
        """
        if not names:
            return torch.empty(0, self.channels)
        # Some tokenizers spell the start of a word only after a space.
        spaced = [" " + name.replace("_", " ") for name in names]
        spellings = self.tokenizer(spaced, add_special_tokens=False, verbose=False)["input_ids"]
        pieces, places = torch.tensor(
            [piece for own in spellings for piece in own], dtype=torch.long
        ).unique(return_inverse=True)
        new = [piece for piece in pieces.tolist() if piece not in self._lone_pieces]
        frame = self.tokenizer("a", return_special_tokens_mask=True)
        marks, start = frame["special_tokens_mask"], frame["special_tokens_mask"].index(0)
        before, after = frame["input_ids"][:start], frame["input_ids"][start + marks.count(0) :]
        for row, states in self._hidden_states([[*before, piece, *after] for piece in new]):
            self._lone_pieces[new[row]] = states.mean(0)
        rows = [self._lone_pieces[piece] for piece in pieces.tolist()]
        offsets = torch.tensor([0, *accumulate(map(len, spellings))][:-1])
        return embedding_bag(places, torch.stack(rows or [torch.zeros(self.channels)]), offsets)

    def _hidden_states(self, windows: list[list[int]]) -> Iterator[tuple[int, Tensor]]:
        """Batches windows of like length, since padding costs as much as text."""
        order = sorted(range(len(windows)), key=lambda window: len(windows[window]))
        budget = _PIECES_IN_BATCH.get(self.device.type, _PIECES_IN_BATCH["cpu"])
        while order:
            size = budget // max(len(windows[order[-1]]), 1)
            order, batch = order[:-size], order[-size:]
            rows = [torch.tensor(windows[window] or [0]) for window in batch]
            ids = pad_sequence(rows, batch_first=True, padding_value=-1).to(self.device)
            output = self.model(input_ids=ids.clamp(min=0), attention_mask=(ids >= 0).long())
            yield from zip(batch, output.last_hidden_state.float().cpu(), strict=True)


def _word_means(tokens: Tokens, pieces: Tensor, places: list[tuple[int, int]]) -> Tensor:
    """Averages the pieces that overlap each word; the two may well be cut at different places."""
    piece_starts, piece_ends = torch.tensor(places, dtype=torch.long).view(-1, 2).T.contiguous()
    first = torch.searchsorted(
        piece_ends, torch.tensor(tokens.starts, dtype=torch.long), right=True
    )
    after = torch.searchsorted(piece_starts, torch.tensor(tokens.ends, dtype=torch.long))
    return span_means(pieces, first, after)
