"""The calls that users make, which join the engine, the results and the reports."""
