"""Write a SmolLM model's published weights as a 16-bit GGUF for llama.cpp.

usage: make_gguf.py FOLDER OUT.gguf        (needs: pip install gguf numpy)
"""

import json
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

# model_type -> (GGUF architecture, pre-tokenizer name)
FAMILIES = {
    "smollm3": (gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe"),
    "llama": (gguf.MODEL_ARCH.LLAMA, "smollm"),
}


def tensors(folder: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Yield (name, float32 array) for each bfloat16 tensor in the folder's safetensors files."""
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            (size,) = struct.unpack("<Q", file.read(8))
            header = json.loads(file.read(size))
        header.pop("__metadata__", None)
        for name, info in header.items():
            if info["dtype"] != "BF16":
                sys.exit(f"{name}: expected BF16, found {info['dtype']}")
            start = 8 + size + info["data_offsets"][0]
            raw = np.memmap(path, np.uint16, "r", start, tuple(info["shape"]))
            yield name, (raw.astype(np.uint32) << 16).view(np.float32)


def interleave_rotary_halves(weight: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Hugging Face stores each head's rotary pairs as two halves; llama.cpp wants them adjacent."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def add_vocabulary(out: gguf.GGUFWriter, folder: Path, size: int, pre: str) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = [f"[PAD{i}]" for i in range(size)]
    kinds = [gguf.TokenType.UNUSED] * size
    for text, index in tokenizer["model"]["vocab"].items():
        tokens[index], kinds[index] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"]
        kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre(pre)
    out.add_token_list(tokens)
    out.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(out)
    out.add_add_bos_token(False)


def main(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    arch, pre = FAMILIES[config["model_type"]]
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]

    out = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[arch])
    out.add_name(folder.name)
    out.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(heads)
    out.add_head_count_kv(kv_heads)
    out.add_rope_freq_base(float(config["rope_theta"]))
    out.add_rope_dimension_count(config["hidden_size"] // heads)
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_vocab_size(config["vocab_size"])
    add_vocabulary(out, folder, config["vocab_size"], pre)

    names = gguf.get_tensor_name_map(arch, config["num_hidden_layers"])
    for name, weight in tensors(folder):
        if name.endswith("q_proj.weight"):
            weight = interleave_rotary_halves(weight, heads)
        elif name.endswith("k_proj.weight"):
            weight = interleave_rotary_halves(weight, kv_heads)
        stored = weight.astype(np.float16) if weight.ndim == 2 else weight
        known = names.get_name(name, try_suffixes=(".weight",))
        if known is None:
            raise SystemExit(f"GGUF has no name for the tensor {name}")
        out.add_tensor(known, stored)

    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
