# For `check pods`: a proxy in front of etcd. It keeps no data, so it can move between the guests.
apiVersion: v1
kind: Service
metadata: { name: members }
spec: { selector: { app: etcd }, ports: [{ port: 80, targetPort: 2379 }] }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: gateway }
spec:
  selector:
    matchLabels: { app: gateway }
  template:
    metadata:
      labels: { app: gateway }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 2
      # So a drain moves it to the second guest, and a deletion there brings it back.
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference: { matchExpressions: [{ key: kubernetes.io/hostname, operator: In, values: [node-1] }] }
      containers:
        - name: gateway
          image: etcd:example
          command: [etcd, gateway, start, "--listen-addr=0.0.0.0:2379", "--endpoints=members:80", --retry-delay=1s]
          resources: { requests: { cpu: 50m } }
