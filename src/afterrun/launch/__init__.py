"""How a job was launched: its environment variables, its rank table, and the rules for both."""
