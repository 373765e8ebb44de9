"""The benchmark: workloads, peers and an independent objective."""
