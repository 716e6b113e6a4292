"""The streaming protocols that a pipeline may answer in, one module each.

To add one, subclass `responses.dialect.Dialect` in a new module here, and list the class in `registry.DIALECTS`.
"""
