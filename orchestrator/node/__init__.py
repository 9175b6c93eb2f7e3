"""What runs on a compute node: the supervisor, timing, telemetry and the system snapshot."""
