"""The SQL store: an index of run folders, the queries over it, and the gate that depends on them."""
