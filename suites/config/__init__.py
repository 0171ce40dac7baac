"""What a run is asked to do: settings, experiments and the spec of a trial. It needs no torch."""
