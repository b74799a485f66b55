"""Other ways into a room. Each is loaded on demand, and none imports another."""
