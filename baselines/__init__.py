"""Whole networks in plain PyG, torch and scikit-learn."""
