"""A results folder: records, manifests, the files that we wrote, and earlier formats."""
