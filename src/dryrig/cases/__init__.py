"""Finds case files, and parses them into typed cases."""
