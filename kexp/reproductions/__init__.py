"""The papers' figures and claims, computed from stored rows."""
