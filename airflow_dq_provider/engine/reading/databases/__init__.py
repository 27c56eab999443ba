"""Reading a database over JDBC."""
