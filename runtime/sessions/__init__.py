"""Recognises agents' sessions by their prompts, gives each a rank, and decides when it may use that rank's cache.

There is no I/O here, and all time comes from a `Clock`, so the tests run it in simulated time.
"""
