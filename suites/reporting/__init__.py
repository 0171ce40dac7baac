"""This package turns records into statistics, tables, figures and the report."""
