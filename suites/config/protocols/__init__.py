"""The models, recipes and published scores of the built-in data sets."""
