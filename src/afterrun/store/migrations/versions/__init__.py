"""One module for each revision of the store, numbered from 0001."""
