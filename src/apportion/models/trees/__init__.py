"""Values from one fit of the user's own trees. No boosting library is imported before it is met."""
