"""From records to tables, statistics, figures and the report."""
