"""Adapters that run the benchmark's rules with each compared tool.

Each runs in a process of its own, and each third-party tool also in a virtual environment of its own.
"""
