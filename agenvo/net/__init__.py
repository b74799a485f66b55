"""HTTP on bare sockets, for served rooms, models and Discord. It follows no redirect."""
