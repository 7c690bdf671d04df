"""What the adapters of all agent frameworks share. An adapter for a new framework starts here.

The framework holds the operations, under their own names, and the plan is applied at the model's
edge. `Adapter.turn` says what the model reads for the operations on offer, or gives a program's
next calls. `Turn.inward` turns the model's call into the host's. `Adapter.run` makes one of those.
"""
