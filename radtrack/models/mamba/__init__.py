"""Mamba image encoders in plain PyTorch, with the tensor names of their authors' checkpoints."""
