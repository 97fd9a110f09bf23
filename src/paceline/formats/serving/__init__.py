"""What the readers of vLLM's and SGLang's serving benchmarks share."""
