"""Trials with a real model, the lock that keeps their evidence, and scripts recorded from them."""
