"""Textual screens and widgets. They draw a picture and compute nothing."""
