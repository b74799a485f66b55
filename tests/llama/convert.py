"""convert.py REPOSITORY FILE: fetch a model of Llama's shape, and write it as GGUF.

conda-forge's llama.cpp comes without a converter.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (it teaches numpy bfloat16)
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

repository, target = sys.argv[1:]
for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
    folder = Path(hf_hub_download(repository, name)).parent
config = json.loads((folder / "config.json").read_text())
tokenizer = json.loads((folder / "tokenizer.json").read_text())
writer = gguf.GGUFWriter(target, "llama")

SETTINGS = {
    "num_hidden_layers": writer.add_block_count,
    "max_position_embeddings": writer.add_context_length,
    "hidden_size": writer.add_embedding_length,
    "intermediate_size": writer.add_feed_forward_length,
    "num_attention_heads": writer.add_head_count,
    "num_key_value_heads": writer.add_head_count_kv,
    "rope_theta": writer.add_rope_freq_base,
    "rms_norm_eps": writer.add_layer_norm_rms_eps,
}
for key, add in SETTINGS.items():
    add(config[key])

by_number = sorted((number, text) for text, number in tokenizer["model"]["vocab"].items())
controls = {each["id"] for each in tokenizer["added_tokens"]}
kinds = gguf.TokenType
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list([text for _, text in by_number])
writer.add_token_types([kinds.CONTROL if n in controls else kinds.NORMAL for n, _ in by_number])
gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
head_size = config["hidden_size"] // config["num_attention_heads"]
for name, stored in load_file(folder / "model.safetensors").items():
    weights = stored.astype("float16" if stored.ndim == 2 else "float32")
    if name.endswith(("q_proj.weight", "k_proj.weight")):
        # llama.cpp rotates neighbouring rows of a head, where the original pairs its two halves.
        halves = weights.reshape(-1, 2, head_size // 2, weights.shape[1])
        weights = halves.transpose(0, 2, 1, 3).reshape(weights.shape)
    writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weights)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
