"""What predicts: our layers, any other module and the classical models, as networks."""
