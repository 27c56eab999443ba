"""Computing the measures that checks ask for, such as counts and aggregates, in as few Spark jobs as possible."""
