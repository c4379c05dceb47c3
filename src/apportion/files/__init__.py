"""Files in and out: a file becomes cells, cells become typed columns, and results become files."""
