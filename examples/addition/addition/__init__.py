"""Does a network that cannot tell a + b from b + a solve sums that it saw only one way round?"""
