"""`dryrig rescore`: the scoring of a saved run by the current case files. Nothing is run, sent or paid for."""
