"""Figures, and saving those that suit a sweep."""
