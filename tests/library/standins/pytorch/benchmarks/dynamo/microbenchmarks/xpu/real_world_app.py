import json
import sys

*options, output = sys.argv[1:]
assert " ".join(options) == "--device xpu --iter 10000 --model vit --batch 50 --output-json", options
with open(output, "w") as file:
    json.dump({"model": "vit", "device": "0x0bd5", "eager_latency_ms": 12.5, "compile_s": "3"}, file)
