"""Estimates the cost of a train step on accelerators, without running on one."""
