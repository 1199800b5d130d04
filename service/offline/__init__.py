"""Analysis of files on disk, for a person at a terminal."""
