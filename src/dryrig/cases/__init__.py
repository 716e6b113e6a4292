"""From case files to typed cases."""
