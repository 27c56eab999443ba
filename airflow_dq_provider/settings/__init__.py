"""What `dq.yaml` can say, and how it is read."""
