"""Models, and the lazy dataflow graph that runs their rules. It knows no node's mathematics."""
