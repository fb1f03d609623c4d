"""Cases, the table of attempts, and the plain values, paths and keys that every other package handles."""
