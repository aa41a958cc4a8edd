"""The search for `auto` parameters, and the validation scores that guide it."""
