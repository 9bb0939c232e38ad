"""Arguments, and a module per command. It puts the layers together."""
