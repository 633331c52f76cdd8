"""Readers and writers. Each API is a package that imports no other; the modules beside them are shared."""
