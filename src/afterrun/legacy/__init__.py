"""MindSpore's old cluster profiles, a folder for each host, converted to one folder by rank."""
