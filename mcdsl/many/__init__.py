"""Many fits of one model: to groups of rows or to simulated data, here or on a cluster."""
