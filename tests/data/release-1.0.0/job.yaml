apiVersion: batch/v1
kind: Job
metadata: {name: t, namespace: vision, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: m, image: x, resources: {limits: {nvidia.com/gpu: 1}}}]
