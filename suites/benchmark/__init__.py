"""The speed benchmark: cases → contenders → a race → tables, plots and targets."""
