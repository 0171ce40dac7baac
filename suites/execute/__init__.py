"""Running a plan's trials: here or on Ray, with tuning and progress."""
