"""Writes a small Llama with seeded random weights, as GGUF 3. It talks nonsense, at the speed of a real one.

It packs the format itself, since conda-forge's `gguf` has metadata that `packages` refuses.
"""

import math
import random
import struct
import sys
from array import array

WIDTH, HIDDEN, BLOCKS, HEADS, WORDS = 256, 768, 4, 4, 1024
ALIGNMENT = 32  # Every tensor's size is a multiple of it.

settings = {
    "general.architecture": "llama",
    "llama.context_length": 1024,
    "llama.embedding_length": WIDTH,
    "llama.feed_forward_length": HIDDEN,
    "llama.block_count": BLOCKS,
    "llama.attention.head_count": HEADS,
    "llama.attention.head_count_kv": HEADS,
    "llama.attention.layer_norm_rms_epsilon": 1e-5,
    "llama.rope.dimension_count": WIDTH // HEADS,
    "llama.vocab_size": WORDS,
    "tokenizer.ggml.model": "no_vocab",
}
# The dimension that varies fastest comes first.
shapes = {"token_embd": (WIDTH, WORDS), "output": (WIDTH, WORDS), "output_norm": (WIDTH,)}
for block in range(BLOCKS):
    shapes.update({f"blk.{block}.{part}_norm": (WIDTH,) for part in ("attn", "ffn")})
    shapes.update({f"blk.{block}.attn_{part}": (WIDTH, WIDTH) for part in ("q", "k", "v", "output")})
    shapes.update({f"blk.{block}.ffn_{part}": (WIDTH, HIDDEN) for part in ("gate", "up")})
    shapes[f"blk.{block}.ffn_down"] = (HIDDEN, WIDTH)


def text(value: str) -> bytes:
    return struct.pack("<Q", len(value)) + value.encode()


def typed(value: object) -> bytes:
    if isinstance(value, str):
        return struct.pack("<I", 8) + text(value)
    return struct.pack("<II", 4, value) if isinstance(value, int) else struct.pack("<If", 6, value)


header = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(settings))
header += b"".join(text(key) + typed(value) for key, value in settings.items())
weights = 0
for name, shape in shapes.items():
    header += text(f"{name}.weight") + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, 0, 4 * weights)
    weights += math.prod(shape)

generator = random.Random(1)
with open(sys.argv[1], "wb") as model:
    model.write(header + bytes(-len(header) % ALIGNMENT))
    array("f", ((generator.random() - 0.5) / 16 for _ in range(weights))).tofile(model)
