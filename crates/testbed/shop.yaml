# The shop, with requests guessed as people guess them. Services come first, so that pods learn
# their addresses.
apiVersion: v1
kind: Service
metadata: {name: storefront, namespace: shop}
spec: {selector: {app: storefront}, ports: [{port: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: catalog, namespace: shop}
spec: {selector: {app: catalog}, ports: [{port: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: pricing, namespace: shop}
spec: {selector: {app: pricing}, ports: [{port: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: search, namespace: shop}
spec: {selector: {app: search}, ports: [{port: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: orders, namespace: shop}
spec: {selector: {app: orders}, ports: [{port: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: mailer, namespace: shop}
spec: {selector: {app: mailer}, ports: [{port: 8080}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: storefront, namespace: shop}
spec:
  replicas: 1
  selector: {matchLabels: {app: storefront}}
  template:
    metadata: {labels: {app: storefront, scraped: "true"}}
    spec:
      containers:
        - name: app
          image: local.test/testbed:local
          imagePullPolicy: Never
          command: [tailfit-testbed, serve, storefront]
          readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 10}
          resources:
            requests: {cpu: 400m, memory: 32Mi}
            limits: {cpu: "1"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: catalog, namespace: shop}
spec:
  replicas: 1
  selector: {matchLabels: {app: catalog}}
  template:
    metadata: {labels: {app: catalog, scraped: "true"}}
    spec:
      containers:
        - name: app
          image: local.test/testbed:local
          imagePullPolicy: Never
          command: [tailfit-testbed, serve, catalog]
          readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 10}
          resources:
            requests: {cpu: 300m, memory: 32Mi}
            limits: {cpu: "1"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: pricing, namespace: shop}
spec:
  replicas: 1
  selector: {matchLabels: {app: pricing}}
  template:
    metadata: {labels: {app: pricing, scraped: "true"}}
    spec:
      containers:
        - name: app
          image: local.test/testbed:local
          imagePullPolicy: Never
          command: [tailfit-testbed, serve, pricing]
          readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 10}
          resources:
            requests: {cpu: 200m, memory: 32Mi}
            limits: {cpu: "1"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: search, namespace: shop}
spec:
  replicas: 1
  selector: {matchLabels: {app: search}}
  template:
    metadata: {labels: {app: search, scraped: "true"}}
    spec:
      containers:
        - name: app
          image: local.test/testbed:local
          imagePullPolicy: Never
          command: [tailfit-testbed, serve, search]
          readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 10}
          resources:
            requests: {cpu: 300m, memory: 32Mi}
            limits: {cpu: "1"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: orders, namespace: shop}
spec:
  replicas: 1
  selector: {matchLabels: {app: orders}}
  template:
    metadata: {labels: {app: orders, scraped: "true"}}
    spec:
      containers:
        - name: app
          image: local.test/testbed:local
          imagePullPolicy: Never
          command: [tailfit-testbed, serve, orders]
          readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 10}
          resources:
            requests: {cpu: 150m, memory: 32Mi}
            limits: {cpu: "1"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mailer, namespace: shop}
spec:
  replicas: 1
  selector: {matchLabels: {app: mailer}}
  template:
    metadata: {labels: {app: mailer, scraped: "true"}}
    spec:
      containers:
        - name: app
          image: local.test/testbed:local
          imagePullPolicy: Never
          command: [tailfit-testbed, serve, mailer]
          readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 10}
          resources:
            requests: {cpu: 150m, memory: 32Mi}
            limits: {cpu: "1"}
