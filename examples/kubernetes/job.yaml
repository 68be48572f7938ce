# Four ranks, one to a pod. This example has not been run on a cluster.
apiVersion: v1
kind: Secret
metadata:
  name: app
stringData:
  secret: replace-with-a-long-random-string
---
# Gives each pod a name: app-0.app, app-1.app and so on.
apiVersion: v1
kind: Service
metadata:
  name: app
spec:
  clusterIP: None
  # Pods must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: app
  ports:
    - name: root
      port: 7000
---
apiVersion: batch/v1
kind: Job
metadata:
  name: app
spec:
  # Sets JOB_COMPLETION_INDEX, which is the rank.
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 6
  # By default a deleted pod is replaced while it still runs, and the replacement
  # would be refused as a second claim on its rank.
  podReplacementPolicy: Failed
  template:
    metadata:
      labels:
        app.kubernetes.io/name: app
    spec:
      subdomain: app
      # Under muster.Run, the other ranks wait for a restarted one.
      restartPolicy: OnFailure
      containers:
        - name: app
          image: registry.example/app:1.0 # a program that calls muster.FromEnv
          env:
            - name: MUSTER_SIZE
              value: "4"
            - name: MUSTER_ADDR
              value: app-0.app:7000
            - name: MUSTER_SECRET
              valueFrom:
                secretKeyRef:
                  name: app
                  key: secret
            # Lets ranks on one node know that they share it.
            - name: MUSTER_HOST
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
