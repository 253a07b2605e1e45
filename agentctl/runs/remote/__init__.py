"""Registers agents on other machines, reaches them and probes their health."""
