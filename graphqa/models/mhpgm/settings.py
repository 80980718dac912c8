"""The settings of MHPGM and NOIC. The `*-paper` recipes change few of them."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from graphqa.registry import Settings, split_names

MemoryKind = Literal["paths", "concepts", "entities", "auto"]


class MhpgmSettings(Settings):
    adjustable = frozenset(
        {"beams", "length_penalty", "max_answer_tokens", "focus_tokens", "steering"}
    )

    word_channels: PositiveInt = 256
    """The width of learned word vectors."""
    pretrained_words: bool = False
    """Start those from word_vectors or, without any, from the encoder's; else at random."""
    lstm_channels: PositiveInt = 128
    """The width of each direction of an LSTM."""
    decoder_channels: PositiveInt = 256
    """The width of the decoder's state."""
    attention_channels: PositiveInt = 256
    """And of its attention."""
    narrow: bool = False
    """Bring tokens back to the LSTMs' width before and after each cell, with a residual."""
    cells: PositiveInt = 3
    """Reasoning cells."""
    self_attention: bool = True
    """Residual self-attention after the cells."""
    use_contextual: bool = True
    """Read the contextual vectors."""
    use_clues: bool = False
    """Tell each token how well it, its neighbours and its sentence match the question."""
    focus_tokens: NonNegativeInt = 0
    """Without candidates, read only the best-matching sentences, up to this; 0 for all."""
    memory: Annotated[tuple[MemoryKind, ...], BeforeValidator(split_names)] = ()
    """What NOIC reads: none, or any of paths, concepts, entities; auto for the graphs at hand."""
    graph_channels: PositiveInt = 32
    """The width of the R-GCNs that make memories."""
    hops: NonNegativeInt = 3
    """Their rounds."""
    ground_memory: bool = False
    """Also add a node's state to the tokens that mention it."""
    squash_switch: bool = True
    """The paper's sigmoid, which holds the chance of copying between 0.27 and 0.73."""
    track_copies: bool = False
    """Help the decoder to go on copying from where it last did."""
    min_count: PositiveInt = 20
    """How often a word must occur in training to be in the vocabulary."""
    min_contexts: PositiveInt = 1
    """And with how many contexts, which keeps one story's names out."""
    max_answer_tokens: PositiveInt = 15
    """Where training answers are cut, and writing stops."""
    references: Literal["each", "any"] = "each"
    """Of several gold answers, learn to write each, or any one."""
    rank_candidates: bool = False
    """With candidates, learn to rank the answer first, not only to write it."""
    dropout: float = Field(default=0.2, ge=0, lt=1)
    """On the inputs of LSTMs."""
    vector_dropout: float = Field(default=0.0, ge=0, lt=1)
    """On the frozen vectors, besides."""
    beams: int = Field(default=1, ge=1, le=100)
    """The width of the search; 1 is greedy."""
    length_penalty: NonNegativeFloat = 0.0
    """Answers are compared by log-likelihood over their length to this power."""
    steering: NonNegativeFloat = 0.0
    """The strength of the evidence graph's prior on written answers. Training never sees it."""
