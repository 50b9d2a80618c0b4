"""Dimension reduction and classification of text (Kim, Howland and Park, 2005)."""
