"""One self-contained web page about what some data is worth."""
