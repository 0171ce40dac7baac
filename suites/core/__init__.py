"""What every other part of the harness speaks in: specs, recipes, records and metrics."""
