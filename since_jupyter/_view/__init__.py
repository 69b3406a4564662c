"""What `%since` shows: a live widget over a static snapshot in a notebook, and text in a terminal."""
