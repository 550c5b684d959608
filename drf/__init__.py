"""DRF Structures: the engine. `drf.api` runs each job from files to files."""
