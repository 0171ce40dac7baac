"""What `relate` and `assess` find out about a layer: its properties and its relatives."""
