"""The ways of checking data. Each runs in a process, and a peer in an environment, of its own."""
