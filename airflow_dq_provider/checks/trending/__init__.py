"""The history of trend rules: choosing which earlier values to compare with, and predicting the next value."""
