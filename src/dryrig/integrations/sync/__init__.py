"""`dryrig sync`, which reconciles fixture files with the `dispatch_fixtures` table in both directions.

It is a three-way merge of the files (`files`), the table (`sql_table` or `xano_table`) and the record of the last sync
(`state`). `plan` decides what to do with each fixture, and `reconcile` carries that out.
"""
