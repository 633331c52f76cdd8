"""Who shares the server: tenants, the keys that stand for them, and the file that lists both."""
