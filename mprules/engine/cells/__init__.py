"""The lazy dataflow: a kind of cell for each way to compute a value. None of them looks up its own inputs."""
