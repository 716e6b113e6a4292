"""The checks on a pipeline's response: its class, fields, cards and prose."""
