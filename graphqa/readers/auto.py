"""Chooses the kind of reader from the model that is named."""

from typing import Any

from graphqa.readers.base import Reader
from graphqa.readers.settings import LanguageModelSettings
from graphqa.registry import READERS, register_reader
from graphqa.text.pretrained import hub_errors, using_transformers


@register_reader("auto")
class AutoReader:
    """Like transformers' `Auto` classes, it gives an instance of another class."""

    settings_type = LanguageModelSettings

    def __new__(cls, settings: Any) -> Reader:  # type: ignore[misc]
        return READERS["server" if settings.endpoint else _kind_of(settings.model)](settings)


def _kind_of(model: str) -> str:
    with hub_errors(model, "model"), using_transformers():
        from transformers import AutoConfig

        config = AutoConfig.from_pretrained(model, trust_remote_code=False)
        architecture = (config.architectures or [config.model_type])[0]
        if architecture.endswith("ForQuestionAnswering"):
            return "extractive"
        if config.is_encoder_decoder:
            return "seq2seq"
        if architecture.endswith(("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")):
            return "chat"
        raise ValueError(f"It is a {architecture}, which neither writes answers nor finds them.")
