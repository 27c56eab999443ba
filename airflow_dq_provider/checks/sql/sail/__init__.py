"""SQL for Sail: rewriting users' own SQL so that it gives Spark's answers, and writing rows as JSON."""
