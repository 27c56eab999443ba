"""Benchmarks of this package against other data-quality tools and hand-written Spark. `make bench` runs them."""
