"""The packages and programs that `dryrig deps` has cached, and how a run gets them without a network."""
