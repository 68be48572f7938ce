# A job of 2 to 4 identical workers, with 4 ranks each. Any pod may be replaced, the
# root's too. This example has not been run on a cluster.
apiVersion: v1
kind: Secret
metadata:
  name: app
stringData:
  secret: replace-with-a-long-random-string
---
# The root's name, which follows its pod. Workers reach each other by their addresses.
apiVersion: v1
kind: Service
metadata:
  name: app-root
spec:
  selector:
    app.kubernetes.io/name: app
    app.kubernetes.io/component: root
  ports:
    - name: root
      port: 29400
---
# The root needs no volume: the workers tell a new one all that it must know. It exits
# with the job's verdict, and is then started again and waits for the next job.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app-root
spec:
  replicas: 1
  # Two roots behind one name would each wait for the other's workers.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: app
      app.kubernetes.io/component: root
  template:
    metadata:
      labels:
        app.kubernetes.io/name: app
        app.kubernetes.io/component: root
    spec:
      # A new root must hear from every worker, so the two should not vanish together.
      # The cluster therefore needs a node that runs no worker.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: app
                  app.kubernetes.io/component: worker
      # By default a pod stays on a dead node for 300 s, by when the workers' --node-timeout
      # has ended the job.
      tolerations:
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
      containers:
        - name: root
          image: registry.example/app:1.0 # has muster, and the program
          command: [muster, root, --listen, "0.0.0.0:29400", --nodes, "2:4"]
          ports:
            - containerPort: 29400
          env:
            - name: MUSTER_SECRET
              valueFrom:
                secretKeyRef:
                  name: app
                  key: secret
---
# With no completions, pods are replaced until one succeeds, and all succeed together.
# Change parallelism to grow or shrink the job.
apiVersion: batch/v1
kind: Job
metadata:
  name: app
spec:
  parallelism: 4
  backoffLimit: 12
  # A pod that is evicted or preempted does not count against that limit.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: app
        app.kubernetes.io/component: worker
    spec:
      restartPolicy: Never
      # More than --grace, of which the program has half to call AllowResize.
      terminationGracePeriodSeconds: 70
      containers:
        - name: worker
          image: registry.example/app:1.0
          # For a PyTorch script, add --restart all.
          command: [muster, run, -n, "4", --nodes, "2:4", --addr, "app-root:29400", --grace, 60s, --, ./app]
          env:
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
