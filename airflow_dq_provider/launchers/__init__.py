"""Where the driver of a run executes. Each launcher has the one method of `runner.Launcher`."""
