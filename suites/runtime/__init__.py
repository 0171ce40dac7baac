"""The process that a trial runs in: its machine, memory, clock, faults and isolation."""
