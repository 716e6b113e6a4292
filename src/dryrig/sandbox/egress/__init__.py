"""Egress: recording the hosts that a sandboxed run tries to reach, and relaying the allowed connections.

The sandbox's empty network namespace does the blocking. This code runs outside it, on sockets created inside.
"""
