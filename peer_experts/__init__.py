"""A learned expert behind a preserved interpreter, served by four owners."""
