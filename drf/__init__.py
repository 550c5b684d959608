"""DRF Structures: the engine. `drf.api` has a function for each job."""
