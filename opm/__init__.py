"""Do shared operation modules recombine across domains?"""
