_target_: workloads.ceilings.Ceilings
name: ceilings
estimate_s: 4
# These size the `reference` variant, on the host. On a GPU the probes size themselves.
host_buffer_mib: null
host_matrix_order: null
sizes:
  test: {host_buffer_mib: 64, host_matrix_order: 384}
  ref: {host_buffer_mib: 512, host_matrix_order: 2048}
  large: {host_buffer_mib: 2048, host_matrix_order: 4096}
