"""PyTorch: the operators of its dispatcher, its kernels, and models in training and inference."""
