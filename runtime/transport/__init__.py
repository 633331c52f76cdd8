"""How bytes reach a client. It frames what the APIs write, and knows none of them."""
