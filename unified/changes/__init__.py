"""Noticing that something has changed, so that what was built from it is built again."""
