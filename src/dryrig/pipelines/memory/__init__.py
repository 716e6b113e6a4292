"""The memory service behind a pipeline: seeding it, waiting for ingestion and cleaning up."""
