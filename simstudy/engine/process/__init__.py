"""What belongs to a process: its settings, setup, clocks and lifetime, and its supervisor's marker."""
