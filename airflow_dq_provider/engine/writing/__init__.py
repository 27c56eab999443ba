"""The rows that failed or passed: outputs, samples and what listeners are sent. Also results for the lake."""
