"""Converting other tools' rule files into this project's rules."""
