"""Resolves overrides and YAML files to validated jobs. The only package that imports Hydra."""
