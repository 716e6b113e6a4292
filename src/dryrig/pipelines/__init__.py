"""Replaying fixtures against a streaming LLM pipeline: the HTTP target, its dialects and memory seeding."""
