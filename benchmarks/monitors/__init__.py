"""What monitors catch, how often they alarm for nothing, and what they cost."""
