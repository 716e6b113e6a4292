"""`dryrig sync`: fixture files and the `dispatch_fixtures` table, reconciled both ways."""
