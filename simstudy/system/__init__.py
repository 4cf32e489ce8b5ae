"""What the processes that simstudy starts need from the operating system."""
