"""Layers and whole networks in plain PyG, torch and scikit-learn."""
