"""The numbers that checks ask the engine for."""
