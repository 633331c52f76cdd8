"""Two H100s on paper: what a forward pass would take there. These are roofline estimates, not measurements."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PaperGpu:
    cache_bytes: float
    layer_bytes: int
    """One token's keys and values, in all the layers of one kind: full, or with a window."""
    pass_seconds: float
    """Launches, all-reduces, and reading the weights that every token uses."""
    experts_seconds: float
    """Reading all 128 experts of each layer. A token picks four."""
    matmul_seconds: float
    """For each new token."""
    attention_seconds: float
    """For each new token and each token of its context."""
    memory_bytes_per_second: float = 5e12
    host_bytes_per_second: float = 40e9
    """Over PCIe, to both GPUs together."""

    def decode(self, requests, context_tokens):
        experts = self.experts_seconds * (1 - (1 - 4 / 128) ** requests)
        return self.pass_seconds + experts + context_tokens * self.layer_bytes / self.memory_bytes_per_second

    def prefill(self, cached_and_new):
        each = (new * (self.matmul_seconds + self.attention_seconds * (old + new / 2)) for old, new in cached_and_new)
        return self.pass_seconds + self.experts_seconds + sum(each)

    def load_from_host(self, tokens):
        return tokens * self.layer_bytes / self.host_bytes_per_second


GPT_OSS_120B = PaperGpu(72e9, 36_864, 3e-3, 12e-3, matmul_seconds=14e-6, attention_seconds=0.37e-9)
DENSE_8B = PaperGpu(120e9, 147_456, 5e-3, 0, matmul_seconds=20e-6, attention_seconds=0.74e-9)
"""Of Qwen3 8B's shape, in 16 bits: 36 full layers, with 8 heads of 128 for keys and values."""
