"""Bringing what earlier format versions stored up to today's."""
