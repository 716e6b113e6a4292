"""HTTP pipelines as a target: their settings, requests, response dialects and memory service."""
