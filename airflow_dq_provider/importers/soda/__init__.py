"""Importing SodaCL 3, the check language of Soda Core 3."""

from airflow_dq_provider.importers.soda.sections import convert, recognises

__all__ = ["convert", "recognises"]
