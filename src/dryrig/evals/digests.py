"""Short hashes of values."""

from __future__ import annotations

import hashlib
import json
from typing import Any


def digest(value: Any) -> str:
    return hashlib.sha256(_encoded(value)).hexdigest()[:16]


def secret_digest(value: Any) -> str:
    """For a value that may hold a password. It is slow to work out, and too short to confirm many guesses."""
    return hashlib.pbkdf2_hmac("sha256", _encoded(value), b"dryrig", 10_000, dklen=4).hex()


def _encoded(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True, default=repr).encode()
