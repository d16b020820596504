version: 1
calls: sum by (app) (rate(hits[$window]))
latency: sum by (app, le) (rate(took[$window]))
latency_unit: s
service_label: app
