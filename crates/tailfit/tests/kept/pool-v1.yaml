version: 1
pool: {nodes: 2, node_cpu: 2, node_memory_mib: 4096, gateway: true}
functions:
- {name: resize, objective_ms: 900, cpu_fraction: 0.9, memory_mib: 200, cold_start_ms: 700, min_containers: 1, max_containers: 30, min_cpu: 0.25, max_cpu: 2, duration_ms: {min: 40, p50: 150, p99: 400, max: 900}}
- {name: notify, duration_ms: {p50: 40, p99: 120}}
