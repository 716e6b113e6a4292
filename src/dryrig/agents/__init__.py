"""Plugins, hooks and agent runs. What is true of one CLI lives in that CLI's subpackage."""
