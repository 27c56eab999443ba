"""From a table's data to rules that it passes."""
