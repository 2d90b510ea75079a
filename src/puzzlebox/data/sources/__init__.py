"""Many files as one study: finding them, joining them, and what their names say."""
