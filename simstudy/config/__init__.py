"""Studies from YAML files and Hydra's config groups."""
