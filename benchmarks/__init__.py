"""Times this package against its peers and hand-written Spark. Run `make bench`."""
