"""Measurements that need the trained network. `opm.predict` takes them, and reads no test label.

interventions    the network's answers with modules zeroed or exchanged
evidence         probes that try to read the label from a single fact's vector
costs            parameters and FLOPs
"""
