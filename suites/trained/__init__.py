"""A finished trial, loaded again to predict."""
