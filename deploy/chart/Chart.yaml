apiVersion: v2
name: tailfit
description: Keeps latency objectives on the least CPU
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
