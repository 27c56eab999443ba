"""Ways to the same values with less work. Each is a module, and steps aside where it cannot help."""
