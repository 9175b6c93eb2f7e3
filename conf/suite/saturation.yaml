# Does the input fill the card? The rate stops growing with the poses once it does.
# For a real deck or other variants: rackbench run suite=saturation workload.deck=decks/bm1 variant=base,peak,culled
sweeps:
  - workload=minibude workload.poses=1024,4096,16384,65536,262144,1048576
tables:
  - title: miniBUDE, billions of interactions a second by the number of poses
    rows: [workload.poses]
    columns: [variant]
    values: [ginteractions_per_s]
