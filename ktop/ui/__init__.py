"""Textual screens and widgets. They lay out and draw what report/ words, and turn keys into changes of state."""
