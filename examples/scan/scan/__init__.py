"""Can a decoder that has seen "jump" only by itself carry out "jump twice after walk left"?"""
