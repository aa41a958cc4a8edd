"""Format-independent table logic: layout, column parsing, column roles and time order."""
