"""The listeners' messages as callbacks of a task or a DAG."""
