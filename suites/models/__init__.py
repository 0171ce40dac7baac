"""What a row of a table trains: a layer in a skeleton, a whole network or an estimator."""
