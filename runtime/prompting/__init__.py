"""From a history to a prompt: pairing, earlier replies and their seals, images, the date and truncation."""
