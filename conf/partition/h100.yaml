gpu_model: H100
