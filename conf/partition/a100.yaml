gpu_model: A100
