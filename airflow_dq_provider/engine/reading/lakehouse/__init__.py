"""Reading Delta, Iceberg and catalog tables."""
