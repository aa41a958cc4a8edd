# No figures
kind: none
