# Two pods with a claim of 1Gi each. The storage class must have allowVolumeExpansion.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  serviceName: db
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
        - name: db
          image: redis:7
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        storageClassName: growable
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
