# A long replay in four shards. The claim `replay` holds the input, and takes the shards' files.
apiVersion: batch/v1
kind: Job
metadata: {name: replay}
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimitPerIndex: 2
  template:
    spec:
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532}
      volumes: [{name: work, persistentVolumeClaim: {claimName: replay}}]
      containers:
        - name: replay
          image: IMAGE
          workingDir: /work
          volumeMounts: [{name: work, mountPath: /work}]
          resources: {requests: {cpu: 250m, memory: 512Mi}}
          command: [tailfit, replay, traces.jsonl, --usage, usage.csv, --manifests, manifests.yaml]
          args:
            - --workload=workload.csv
            - --slo=p95=200ms
            - --windows=200
            - --cache-dir=cache
            - --shard=$(JOB_COMPLETION_INDEX)/4
            - --save=shard-$(JOB_COMPLETION_INDEX).json
