"""What a user reads about a search. Everything here works from a frozen `Snapshot`."""
