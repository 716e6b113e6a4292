"""Download SmolLM2-135M-Instruct and write it as a GGUF file for llama.cpp: python convert.py smol.gguf

Needs gguf, numpy and huggingface-hub, and not PyTorch.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy
from huggingface_hub import hf_hub_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def fetch(name):
    return Path(hf_hub_download(MODEL, name))


def tensors(file):
    """Each tensor of a safetensors file, widened from BF16, which is the upper half of a 32-bit float."""
    data = numpy.memmap(file, mode="r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if name != "__metadata__":
            if entry["dtype"] != "BF16":
                sys.exit(f"{name} is {entry['dtype']}, and only BF16 is read")
            first, last = entry["data_offsets"]
            halves = data[start + first : start + last].view("<u2")
            yield name, (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])


def interleaved(weights, heads):
    """llama.cpp rotates neighbouring rows of a head, where the original pairs its two halves."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_vocabulary(writer, config, tokenizer):
    vocabulary, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def convert(target):
    config, tokenizer = (json.loads(fetch(name).read_bytes()) for name in ("config.json", "tokenizer.json"))
    writer = gguf.GGUFWriter(target, "llama")
    add_shape(writer, config)
    add_vocabulary(writer, config, tokenizer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in tensors(fetch("model.safetensors")):
        if (part := name.split(".")[-2]) in heads:
            weights = interleaved(weights, heads[part])
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    convert(sys.argv[1])
