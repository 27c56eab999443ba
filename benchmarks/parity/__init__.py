"""Check that rules imported from another tool's files give the same verdicts as that tool gives itself."""
