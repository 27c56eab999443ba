"""The Spark side: open tables, plan shared scans, measure. It uses only what also works over Spark Connect."""
