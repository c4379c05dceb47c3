"""The command: from flags and files to a problem, and from results to text and files."""
