"""The models that take no gradient steps, and are fitted at once."""
