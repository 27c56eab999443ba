"""Telling people and programs what happened in a run. These names are for writing a plugin."""

from airflow_dq_provider.listeners.base import Event, FailingRows, Listener, ListenerError, RowSender

__all__ = ["Event", "FailingRows", "Listener", "ListenerError", "RowSender"]
