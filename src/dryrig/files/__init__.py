"""Reading documents as people save them, validating them, and writing files atomically."""
