"""The kwarg `group_by`, which runs a check separately on each group of a table's rows, such as each country.

The work is done here, so that a check needs no code of its own to support groups.
"""
