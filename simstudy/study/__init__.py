"""What a study is: its design, estimators, truth and random streams."""
