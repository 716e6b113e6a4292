"""Masking of the secrets in a run's arguments."""

from dryrig.agents.errors import with_secrets as with_secrets
