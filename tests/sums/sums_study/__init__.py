"""A study whose one weight is the sum of a number from each place that a user may edit."""

PACKAGE = 0
