# The sample news site, with only what tailfit reads. Never apply it.
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: news}
spec:
  replicas: 1
  template:
    spec:
      containers:
        - name: app
          command: [opentelemetry-instrument, gunicorn, --workers, "4", "web:app"]
          resources:
            requests: {cpu: 500m, memory: 128Mi}
            limits: {cpu: "1"}
          livenessProbe: {httpGet: {path: /healthz, port: 8080}, initialDelaySeconds: 30, timeoutSeconds: 3}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: articles, namespace: news}
spec:
  replicas: 1
  template:
    spec:
      containers:
        - name: app
          command: [opentelemetry-instrument, uvicorn, "articles:app"]
          resources:
            requests: {cpu: 300m, memory: 128Mi}
            limits: {cpu: "1"}
          livenessProbe: {httpGet: {path: /healthz, port: 8080}, initialDelaySeconds: 30, timeoutSeconds: 3}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: comments, namespace: news}
spec:
  replicas: 1
  template:
    spec:
      containers:
        - name: app
          command: [node, comments.js]
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {cpu: "1"}
          livenessProbe: {httpGet: {path: /healthz, port: 8080}, initialDelaySeconds: 30, timeoutSeconds: 3}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: search, namespace: news}
spec:
  replicas: 1
  template:
    spec:
      containers:
        - name: app
          command: [java, -Xmx192m, Search]
          resources:
            requests: {cpu: 300m, memory: 128Mi}
            limits: {cpu: "1"}
          livenessProbe: {httpGet: {path: /healthz, port: 8080}, initialDelaySeconds: 30, timeoutSeconds: 3}
