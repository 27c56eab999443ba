"""Taking the measures that checks ask for, in as few Spark jobs as will do."""
