import pytest
import torch
import transformers

from graphqa import Run


@pytest.fixture(scope="session")
def models(tiny_models):
    """More folders beside `t5`: real architectures and tokenizers, random weights."""
    torch.manual_seed(0)
    load = transformers.AutoTokenizer.from_pretrained
    sizes = {"d_model": 16, "max_position_embeddings": 64, "vocab_size": 32128} | {
        f"{half}_{name}": size
        for half in ("encoder", "decoder")
        for name, size in [("layers", 1), ("attention_heads", 2), ("ffn_dim", 16)]
    }
    sizes |= {"pad_token_id": 0, "eos_token_id": 1, "decoder_start_token_id": 1}
    stack = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    stack |= {"intermediate_size": 32}
    t5 = transformers.AutoConfig.from_pretrained(tiny_models / "t5", vocab_size=384)
    llama = transformers.LlamaConfig(vocab_size=49152, eos_token_id=2, **stack)
    bert = transformers.BertConfig(max_position_embeddings=64, **stack)
    pieces = load(tiny_models / "t5")
    for name, kind, config, tokenizer in [
        ("bart", "BartForConditionalGeneration", transformers.BartConfig(**sizes), pieces),
        ("m2m100", "M2M100ForConditionalGeneration", transformers.M2M100Config(**sizes), pieces),
        ("byt5", "T5ForConditionalGeneration", t5, transformers.ByT5Tokenizer()),
        ("llama", "LlamaForCausalLM", llama, load("HuggingFaceTB/SmolLM2-135M-Instruct")),
        ("pointer", "BertForQuestionAnswering", bert, load(tiny_models / "bert")),
    ]:
        getattr(transformers, kind)(config).save_pretrained(tiny_models / name)
        tokenizer.save_pretrained(tiny_models / name)
    return tiny_models


@pytest.fixture(scope="session")
def open_reader():
    def open_reader(model, **settings):
        own = {"selection": "given", "graph": "none", "names": "capitals", "max_answer_tokens": 4}
        return Run.load("pretrained", {"model": model, **own, **settings})

    return open_reader
