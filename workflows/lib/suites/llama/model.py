"""Writes a small Llama with seeded random weights. It talks nonsense, at the speed of a real one."""

import sys

import numpy as np
from gguf import GGUFWriter

WIDTH, HIDDEN, BLOCKS, HEADS, WORDS = 256, 768, 4, 4, 1024

shapes = {"token_embd": (WORDS, WIDTH), "output": (WORDS, WIDTH), "output_norm": (WIDTH,)}
for block in range(BLOCKS):
    shapes |= {f"blk.{block}.{part}_norm": (WIDTH,) for part in ("attn", "ffn")}
    shapes |= {f"blk.{block}.attn_{part}": (WIDTH, WIDTH) for part in ("q", "k", "v", "output")}
    shapes |= {f"blk.{block}.ffn_{part}": (HIDDEN, WIDTH) for part in ("gate", "up")}
    shapes[f"blk.{block}.ffn_down"] = (WIDTH, HIDDEN)

writer = GGUFWriter(sys.argv[1], "llama")
writer.add_context_length(1024)
writer.add_embedding_length(WIDTH)
writer.add_feed_forward_length(HIDDEN)
writer.add_block_count(BLOCKS)
writer.add_head_count(HEADS)
writer.add_head_count_kv(HEADS)
writer.add_rope_dimension_count(WIDTH // HEADS)
writer.add_layer_norm_rms_eps(1e-5)
writer.add_vocab_size(WORDS)
writer.add_tokenizer_model("no_vocab")

generator = np.random.default_rng(1)
for name, shape in shapes.items():
    writer.add_tensor(f"{name}.weight", generator.normal(scale=0.02, size=shape).astype(np.float32))

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
