"""Devices, hosts, signals and the console."""
