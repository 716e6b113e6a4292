"""The plugin loader. It knows no CLI: each CLI's profile describes its layout."""
