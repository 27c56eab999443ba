"""Which earlier values a trend rule looks at, and what they lead it to expect."""
