"""Training one trial, from its spec to its record. Nothing here knows of MLflow or Ray."""
