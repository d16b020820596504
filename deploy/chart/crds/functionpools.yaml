apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: functionpools.tailfit.dev
spec:
  group: tailfit.dev
  names:
    kind: FunctionPool
    plural: functionpools
    shortNames:
    - fp
    singular: functionpool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.cpu
      name: CPU
      type: string
    - jsonPath: .status.recommendedCpu
      name: Recommended
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Shares CPU among functions by their latency objectives.
        properties:
          spec:
            description: Functions that run as Deployments, and share an amount of CPU.
            properties:
              controller:
                description: queueing (the default) or ma-ppo.
                enum:
                - ma-ppo
                - queueing
                - null
                nullable: true
                type: string
              cpu:
                description: The most CPU that the functions may request together.
                x-kubernetes-preserve-unknown-fields: true
              functions:
                description: The functions.
                items:
                  description: A function that runs as a Deployment.
                  properties:
                    coldStartMs:
                      description: How long a new pod takes to be ready. The default is 5000.
                      format: double
                      nullable: true
                      type: number
                    concurrency:
                      description: How many requests a pod holds at once. The default is 1.
                      format: uint32
                      maximum: 100000.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    cores:
                      description: How many cores a pod can use at once, if its runtime does not tell.
                      format: uint32
                      maximum: 100000.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    cpuFraction:
                      description: The share of a run that is CPU. The default is 0.84.
                      format: double
                      nullable: true
                      type: number
                    deployment:
                      description: Its Deployment, if that has another name.
                      nullable: true
                      type: string
                    durationMs:
                      additionalProperties:
                        format: double
                        type: number
                      description: >-
                        How long a warm run takes when nothing slows it, by percentile, such as p50 and
                        p99.
                      type: object
                    maxCpu:
                      description: The largest request of a pod. The default is one core.
                      x-kubernetes-preserve-unknown-fields: true
                    maxReplicas:
                      description: The most pods. The default is 1000.
                      format: uint32
                      maximum: 10000.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    minCpu:
                      description: The smallest request of a pod. The default is 125m.
                      x-kubernetes-preserve-unknown-fields: true
                    minReplicas:
                      description: The fewest pods. The default is 1.
                      format: uint32
                      maximum: 10000.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    name:
                      description: As its request metrics name the service.
                      minLength: 1
                      type: string
                    objectiveMs:
                      description: >-
                        The latency that a request should not pass. The default is twice the p99 of a
                        run.
                      format: double
                      nullable: true
                      type: number
                    priority:
                      description: >-
                        When the pool is short, functions with a higher priority get pods first. The
                        default is 0.
                      format: int32
                      nullable: true
                      type: integer
                    runtime:
                      description: >-
                        python, ruby, php, node, jvm, dotnet or go. A pod of the first four uses one
                        core at most.
                      nullable: true
                      type: string
                  required:
                  - durationMs
                  - name
                  type: object
                maxItems: 2000
                minItems: 1
                type: array
              mode:
                description: >-
                  Recommend (the default) changes nothing. Replicas sets replicas.
                  ReplicasAndSize also resizes pods in place.
                enum:
                - Recommend
                - Replicas
                - ReplicasAndSize
                - null
                nullable: true
                type: string
              sources:
                default: {}
                description: Where request metrics come from.
                properties:
                  history:
                    description: How much of the past a model is made from, such as 30m. The default is 1h.
                    nullable: true
                    type: string
                  metrics:
                    description: "Whose request metrics to use: istio, linkerd, span-metrics or tempo. The default is the first with data."
                    nullable: true
                    type: string
                  prometheus:
                    description: The URL of Prometheus. The default is the operator's.
                    nullable: true
                    type: string
                  queries:
                    description: "Your own queries: the text of a file for tailfit plan --queries."
                    nullable: true
                    type: string
                  traces:
                    description: The URL of Jaeger or Tempo. The default is the operator's.
                    nullable: true
                    type: string
                type: object
              thrift:
                description: >-
                  The share of a function's requests that ma-ppo lets miss to save a core. The
                  default is 0.04.
                format: double
                maximum: 0.8
                minimum: 0.002
                nullable: true
                type: number
            required:
            - cpu
            - functions
            type: object
          status:
            description: What tailfit measures, recommends and does.
            nullable: true
            properties:
              conditions:
                description: Ready, MetricsFresh and Acting.
                items:
                  description: One aspect of the current state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                    message:
                      description: Why, in a sentence.
                      type: string
                    reason:
                      description: Why, in a stable word.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The name of the condition.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                nullable: true
                type: array
              cpu:
                description: What the functions request now.
                nullable: true
                type: string
              functions:
                description: Each function that has a Deployment.
                items:
                  description: One function.
                  properties:
                    hold:
                      description: Why it does not get what is recommended, or what the mode allows.
                      nullable: true
                      type: string
                    message:
                      description: What was measured, and why it gets this much.
                      type: string
                    name:
                      description: As in the spec.
                      type: string
                    podCpu:
                      description: The mean CPU request of those pods.
                      type: string
                    recommendedPodCpu:
                      description: The request that each should have.
                      type: string
                    recommendedReplicas:
                      description: The pods that it should have.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    replicas:
                      description: Its pods now.
                      format: uint32
                      minimum: 0.0
                      type: integer
                  required:
                  - message
                  - name
                  - podCpu
                  - recommendedPodCpu
                  - recommendedReplicas
                  - replicas
                  type: object
                nullable: true
                type: array
              observedGeneration:
                description: The generation of the spec that this is about.
                format: int64
                nullable: true
                type: integer
              recommendedCpu:
                description: What they should request.
                nullable: true
                type: string
              state:
                description: The reason of the first condition that is False, or else that of Acting.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: FunctionPool
        type: object
    served: true
    storage: true
    subresources:
      status: {}
