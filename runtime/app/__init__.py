"""The HTTP application: all the APIs behind one gate, and the routes that belong to none of them."""
