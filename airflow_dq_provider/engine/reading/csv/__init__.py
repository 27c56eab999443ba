"""Reading CSV files and Excel workbooks."""
