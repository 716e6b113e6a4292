"""The plugin loader. It knows no CLI: `assembly.load` follows the `layout.Layout` in a CLI's profile."""
