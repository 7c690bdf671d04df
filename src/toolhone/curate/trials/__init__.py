"""Lets a model decide what a plan keeps: prototype, evaluate, improve."""
