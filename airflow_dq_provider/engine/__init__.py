"""The Spark side: opening tables, planning shared scans, and measuring. All of it also works over Spark Connect."""
