"""One module for each verb of the `withheld` command."""
