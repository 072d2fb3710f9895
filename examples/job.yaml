# Migrates the Deployment of web.yaml from inside the cluster, with nothing installed. An operator can create this Job.
apiVersion: v1
kind: ServiceAccount
metadata: {name: migrate-web}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: migrate-web}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects:
  - {kind: ServiceAccount, name: migrate-web}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate-web}
spec:
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      serviceAccountName: migrate-web
      # The next try finishes what a killed one has begun.
      restartPolicy: OnFailure
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: reselect
          image: reselect:0.1.0
          args: [migrate, deploy/web, --selector=app.kubernetes.io/name=web, --remove=app, --strategy=InPlace, --local, --ttl=0]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
