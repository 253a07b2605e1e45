"""Offers agents to other programs."""
