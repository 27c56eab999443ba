"""Running Spark: starting a session, its settings and threads, the time limit, and the meaning of its errors."""
