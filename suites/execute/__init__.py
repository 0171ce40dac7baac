"""Running a plan's trials: here or on Ray, with searches and progress."""
