"""`Stream`: its rows, its graphs, and the feedback from one step to the next."""
