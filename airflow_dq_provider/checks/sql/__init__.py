"""Spark SQL as checks build it: expressions, types and literals, and the SQL that users write."""
