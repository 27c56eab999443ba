"""Opening a source as a DataFrame, without the silent changes that Spark's default readers make to some values."""
