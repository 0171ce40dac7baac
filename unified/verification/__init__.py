"""Checking that a layer's dense S, its optimised form and its reference are one function."""
