"""The memory of a series: its stored solves, how their variables are matched, and the hints that they give."""
