"""The system snapshot."""
