"""Support for running a job: devices, hosts, worker processes, signals and the console."""
