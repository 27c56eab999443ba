"""The work behind `dqctl suggest`: measuring a table's data, and suggesting rules that the data passes."""
