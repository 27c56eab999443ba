"""Other tools' rule files as our rules. What cannot keep its meaning becomes an invalid rule that says why."""
