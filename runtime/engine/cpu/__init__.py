"""A platform plugin that runs SGLang on plain PyTorch. Its own CPU engine needs kernels that its wheels lack."""
