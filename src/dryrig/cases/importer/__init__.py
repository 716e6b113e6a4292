"""`dryrig import`: cases from the record of something that really happened."""
