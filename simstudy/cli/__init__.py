"""The ``simstudy`` command."""
