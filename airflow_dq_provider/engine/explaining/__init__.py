"""Finding the likely cause of a rule's failure, such as that most failing rows have `country = DE`.

A sample of the rows suggests such column values, and a second scan counts their rows exactly.
"""
