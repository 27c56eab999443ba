"""Reading Kafka topics and streams of files, one time window after another."""
