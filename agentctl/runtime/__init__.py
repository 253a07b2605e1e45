"""Delivers messages to lazily made agent instances."""
