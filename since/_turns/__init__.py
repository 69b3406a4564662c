"""From a request to the one that is sent, and from its reply to the store."""
