"""Devices, signals and the console."""
