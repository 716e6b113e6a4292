"""Evals: cases run with a real model, the rates measured from them, and the lock that keeps the evidence."""
