"""Naming what a confined run tries to reach, and relaying what it may.

The sandbox's empty network namespace is the wall. Everything here runs outside it, on sockets that were made inside.
"""
