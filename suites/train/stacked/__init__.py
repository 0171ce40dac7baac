"""Training several trials as one network.

Each member is a whole trial, with the network, optimiser and checkpoint that it would have alone. A
stack borrows their state for some epochs and hands it back, so any member can go on in any company.
"""
