"""Computing measures in as few Spark jobs as possible.

A measure describes a value that a check needs from a table, such as a count of null rows or a column's mean.
"""
