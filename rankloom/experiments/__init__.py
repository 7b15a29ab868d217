"""Many trainings on data that is prepared once: model comparison and graph search."""
