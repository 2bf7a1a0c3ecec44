"""The learned skills and memories: their form, whether they go live, and each change to them."""
