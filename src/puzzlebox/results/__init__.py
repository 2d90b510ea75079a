"""The one kind of result, how it was made, and its folder on disk."""
