"""What `common.experiment.library.experiment` returns: a grid's runs, models and findings."""
