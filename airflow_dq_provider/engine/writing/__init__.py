"""Writing clean outputs, quarantines and samples, without overwriting a source or another output."""
