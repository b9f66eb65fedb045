"""The profiles that msprof exports, set beside predictions. docs/profiles.md describes them."""
