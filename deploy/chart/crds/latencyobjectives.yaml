apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: latencyobjectives.tailfit.dev
spec:
  group: tailfit.dev
  names:
    kind: LatencyObjective
    plural: latencyobjectives
    shortNames:
    - lo
    singular: latencyobjective
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.objective
      name: Objective
      type: string
    - jsonPath: .status.latency
      name: Latency
      type: string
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
        description: Keeps a latency objective on the least CPU.
        properties:
          spec:
            description: A latency objective for the requests that enter at one service.
            properties:
              entry:
                description: The service at which requests enter, as traces name it.
                minLength: 1
                type: string
              keepPodSize:
                description: Recommend and change only replicas.
                nullable: true
                type: boolean
              maxCpu:
                description: The most CPU that the services which tailfit acts on may request together.
                x-kubernetes-preserve-unknown-fields: true
              mode:
                description: "The mode of each service that has none of its own: Recommend (the default), Floor, Replicas or ReplicasAndSize."
                enum:
                - Recommend
                - Floor
                - Replicas
                - ReplicasAndSize
                - null
                nullable: true
                type: string
              objectives:
                description: Such as p95=300ms, or /checkout:p99=1s for one API.
                items:
                  type: string
                maxItems: 16
                minItems: 1
                type: array
              services:
                additionalProperties:
                  description: What may be done to one service.
                  properties:
                    maxCpu:
                      description: >-
                        The largest request of a pod. The default is one core, or the template's
                        request if that is more.
                      x-kubernetes-preserve-unknown-fields: true
                    maxReplicas:
                      description: The most pods. The default is the HPA's, or else twice what it had, or 4 more.
                      format: uint32
                      maximum: 100000.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    minCpu:
                      description: The smallest request of a pod. The default is 50m.
                      x-kubernetes-preserve-unknown-fields: true
                    minReplicas:
                      description: >-
                        The fewest pods. The default is the HPA's, or else 2 for a workload that had 2
                        or more.
                      format: uint32
                      maximum: 100000.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    mode:
                      description: >-
                        Recommend changes nothing. Floor sets the minReplicas of your HPA. Replicas
                        sets replicas. ReplicasAndSize also resizes pods in place.
                      enum:
                      - Recommend
                      - Floor
                      - Replicas
                      - ReplicasAndSize
                      - null
                      nullable: true
                      type: string
                    takeOver:
                      description: >-
                        Save the workload's HPA on the workload and delete it. The HPA is restored when
                        tailfit releases the workload.
                      nullable: true
                      type: boolean
                    workload:
                      description: Its workload, if that has another name or is not a Deployment.
                      nullable: true
                      properties:
                        apiVersion:
                          default: apps/v1
                          description: Its group and version.
                          type: string
                        kind:
                          default: Deployment
                          description: Its kind.
                          type: string
                        name:
                          description: Its name.
                          type: string
                      required:
                      - name
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - rule: "!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <= self.maxReplicas"
                    message: minReplicas is above maxReplicas
                default: {}
                description: Modes and bounds, by the name that traces give each service.
                maxProperties: 2000
                type: object
              setMemory:
                description: >-
                  In the mode ReplicasAndSize, also give running pods the recommended memory. No
                  limit is lowered.
                nullable: true
                type: boolean
              sources:
                default: {}
                description: Where metrics and traces come from.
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
              sparePod:
                description: Keep enough pods to lose any one.
                nullable: true
                type: boolean
            required:
            - entry
            - objectives
            type: object
          status:
            description: What tailfit measures, recommends and does.
            nullable: true
            properties:
              conditions:
                description: >-
                  Ready, ModelReady, MetricsFresh, TracesFresh, ObjectiveMet, Acting,
                  TwinConfirmed and Seasonal.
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
                description: What the services' own containers request now.
                nullable: true
                type: string
              latency:
                description: The measured latency for each objective.
                nullable: true
                type: string
              objective:
                description: The objectives.
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this is about.
                format: int64
                nullable: true
                type: integer
              recommendedCpu:
                description: What those containers should request.
                nullable: true
                type: string
              services:
                description: Each service that has a workload.
                items:
                  description: One service.
                  properties:
                    acting:
                      description: Whether it gets what is recommended.
                      type: boolean
                    decisions:
                      description: The last few decisions, oldest first.
                      items:
                        description: A recommendation, a change or a hold.
                        properties:
                          message:
                            description: What and why, in sentences.
                            type: string
                          reason:
                            description: Why, in a stable code.
                            type: string
                          time:
                            description: When.
                            type: string
                        required:
                        - message
                        - reason
                        - time
                        type: object
                      type: array
                    hold:
                      description: Why it does not get what is recommended, or what its mode allows.
                      nullable: true
                      type: string
                    message:
                      description: Why, in a sentence.
                      nullable: true
                      type: string
                    mode:
                      description: The mode that the spec gives it.
                      enum:
                      - Recommend
                      - Floor
                      - Replicas
                      - ReplicasAndSize
                      type: string
                    name:
                      description: Its name in traces.
                      type: string
                    pendingReplicas:
                      description: Its pods that cannot be scheduled, if there are any.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    podCpu:
                      description: The mean CPU request of those pods.
                      type: string
                    readyReplicas:
                      description: Its pods that are ready.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    reason:
                      description: Why, in a stable code.
                      nullable: true
                      type: string
                    recommendedMemory:
                      description: The memory request that its history calls for. It needs a day of history.
                      nullable: true
                      type: string
                    recommendedMemoryLimit:
                      description: The memory limit that goes with that request.
                      nullable: true
                      type: string
                    recommendedPodCpu:
                      description: The request that each should have.
                      nullable: true
                      type: string
                    recommendedReplicas:
                      description: The pods that it should have.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    replicas:
                      description: Its pods now, without those that cannot be scheduled.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    workload:
                      description: Its workload, as KIND/NAME.
                      type: string
                  required:
                  - acting
                  - mode
                  - name
                  - podCpu
                  - replicas
                  - workload
                  type: object
                nullable: true
                type: array
              state:
                description: The reason of the first condition that is False, or else that of Acting.
                nullable: true
                type: string
              warnings:
                description: What was missing or doubtful when the model was made.
                items:
                  type: string
                nullable: true
                type: array
            type: object
        required:
        - spec
        title: LatencyObjective
        type: object
    served: true
    storage: true
    subresources:
      status: {}
