"""Values of data that changes: streams, and dynamic values."""
