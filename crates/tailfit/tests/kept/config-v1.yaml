version: 1
traces: [traces]
usage: usage
slo: [p95=200ms, "/buy:p99=1s"]
rps: 10
json: true
simulate:
  allocation: plan
  rps: 20
failures:
  train: {method: forest}
