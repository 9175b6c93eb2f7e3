"""The stored formats, their files, and their copy in MLflow."""
