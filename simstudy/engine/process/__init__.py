"""What belongs to a process: its settings, setup and clocks, and its supervisor's marker."""
