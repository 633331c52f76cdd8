"""Tools for the formats whose output has to be read as text, and not by its control tokens alone."""
