"""Typer commands and terminal output."""

lazy from kexp.cli.commands import app, main

__all__ = ["app", "main"]
