executor: local
gres: null
