"""The schema, a module per subject. Tables are internal; the views over them are public."""
