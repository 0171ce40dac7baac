"""The harness: data, recipes, training, timing, records, tracking and reports."""

VERSION = "0.1.0"
