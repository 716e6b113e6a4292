"""Files: parsing and validating users' documents, storing dryrig's own, and querying git."""
