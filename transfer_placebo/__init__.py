"""Does composition transfer between domains, beyond what a matched placebo teaches?"""
