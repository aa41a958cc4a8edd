"""Times kexp and its peers, and checks that their outputs agree."""
