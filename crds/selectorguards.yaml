apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: selectorguards.reselect.io
spec:
  group: reselect.io
  names:
    kind: SelectorGuard
    plural: selectorguards
    shortNames:
    - selguard
    singular: selectorguard
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.kind
      name: Kind
      type: string
    - jsonPath: .spec.workloads[0]
      name: Workload
      type: string
    - jsonPath: .spec.retired[0].selector
      name: Old selector
      type: string
    - jsonPath: .spec.retired[0].expiryTime
      name: Until
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          Keeps Services, budgets and policies from going back to labels that a migrated
          workload no longer has. Delete it to allow that.
        properties:
          spec:
            description: The labels that a workload has and those that it had. reselect writes it.
            properties:
              dependents:
                description: UIDs of the Services, budgets and policies that are guarded.
                items:
                  type: string
                type: array
              exemptWriter:
                description: >-
                  The field manager, with its Kustomization, of a tool that takes the workload
                  back by force, and so is let through.
                nullable: true
                type: string
              kind:
                description: The workload's kind.
                enum:
                - Deployment
                - StatefulSet
                - DaemonSet
                type: string
              labels:
                description: The labels of each workload's pod template.
                items:
                  additionalProperties:
                    type: string
                  type: object
                type: array
              migration:
                description: The SelectorMigration that last changed it, which may be gone.
                type: string
              otherKeys:
                description: Keys that the pods have and the templates lack. Terms on them are taken to hold.
                items:
                  type: string
                type: array
              reachable:
                description: Those labels with the earlier values that an ordinary rollout could bring back.
                items:
                  additionalProperties:
                    type: string
                  type: object
                type: array
              retired:
                description: What the workload had before each migration, the latest first.
                items:
                  properties:
                    expiryTime:
                      description: When they are no longer guarded against.
                      format: date-time
                      type: string
                    inUseBy:
                      description: A running workload that has these labels, so that a selector may move to them.
                      nullable: true
                      type: string
                    labels:
                      additionalProperties:
                        type: string
                      description: Of the pod template.
                      type: object
                    selector:
                      description: As in kubectl get -l.
                      type: string
                  required:
                  - expiryTime
                  - labels
                  - selector
                  type: object
                type: array
              wayBack:
                description: The command that goes back safely.
                type: string
              workloads:
                description: Its name, or those of its shards.
                items:
                  type: string
                type: array
            required:
            - dependents
            - kind
            - labels
            - migration
            - otherKeys
            - reachable
            - retired
            - wayBack
            - workloads
            type: object
        required:
        - spec
        title: SelectorGuard
        type: object
    served: true
    storage: true
