"""What a trend rule follows, which earlier values it looks at, and what they lead it to expect."""
