"""Runs whole tasks in fresh environments, and judges the state that they leave."""
