"""A real control plane on loopback, and ways to fill, break and watch it."""
