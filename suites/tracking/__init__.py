"""Everything that knows MLflow. It is imported only when it is used."""
