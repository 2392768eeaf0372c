"""The station's config: its schema, and the loader of its TOML file."""
