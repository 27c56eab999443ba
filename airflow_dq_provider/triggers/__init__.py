"""Triggers, with which deferred tasks wait without holding a worker."""
