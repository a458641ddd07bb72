"""Layers and models. Tensors only: no files and no pandas."""
