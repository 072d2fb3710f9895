apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: selectormigrations.reselect.io
spec:
  group: reselect.io
  names:
    kind: SelectorMigration
    plural: selectormigrations
    shortNames:
    - selmig
    singular: selectormigration
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.workloadRef.name
      name: Workload
      type: string
    - jsonPath: .status.strategy
      name: Strategy
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.progress
      name: Progress
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Complete")].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          Changes the immutable selector of a Deployment, StatefulSet or DaemonSet with
          no outage.
        properties:
          spec:
            description: The change to make.
            properties:
              dependentPolicy:
                default:
                  autoscalers: Update
                  monitors: Update
                  networkPolicies: Block
                  others: Block
                  podDisruptionBudgets: Update
                  services: Update
                description: What to do with objects that would stop selecting the pods.
                properties:
                  autoscalers:
                    default: Update
                    description: "For HorizontalPodAutoscalers, KEDA and VerticalPodAutoscalers: Update, Block or Ignore."
                    enum:
                    - Update
                    - Block
                    - Ignore
                    type: string
                  kinds:
                    additionalProperties:
                      enum:
                      - Update
                      - Block
                      - Ignore
                      type: string
                    description: >-
                      For one custom kind, named like servers.policy.linkerd.io, in place of its
                      entry above. Not for PodMonitors.
                    maxProperties: 256
                    type: object
                  monitors:
                    default: Update
                    description: "For PodMonitors and their like: Update, Block or Ignore."
                    enum:
                    - Update
                    - Block
                    - Ignore
                    type: string
                  networkPolicies:
                    default: Block
                    description: "For NetworkPolicies: Update, Block or Ignore."
                    enum:
                    - Update
                    - Block
                    - Ignore
                    type: string
                  others:
                    default: Block
                    description: "For every other kind of the catalogue or of a DependentRule: Update, Block or Ignore."
                    enum:
                    - Update
                    - Block
                    - Ignore
                    type: string
                  podDisruptionBudgets:
                    default: Update
                    description: "For PodDisruptionBudgets: Update, Block or Ignore."
                    enum:
                    - Update
                    - Block
                    - Ignore
                    type: string
                  services:
                    default: Update
                    description: "For Services: Update, Block or Ignore."
                    enum:
                    - Update
                    - Block
                    - Ignore
                    type: string
                type: object
              from:
                description: >-
                  The selector that the workload must have for this migration to run. With it,
                  one that stays in Git never runs out of turn.
                nullable: true
                properties:
                  matchExpressions:
                    description: Further requirements, all of which must hold.
                    items:
                      properties:
                        key:
                          description: The label's key.
                          maxLength: 317
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                          x-kubernetes-validations:
                          - message: pod-template-hash, controller-revision-hash and reselect.io/ keys are reserved
                            rule: >-
                              self != 'pod-template-hash' && self != 'controller-revision-hash' &&
                              !self.startsWith('reselect.io/')
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 128
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: Labels that a pod must have.
                    maxProperties: 128
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a label key is an optional DNS name and '/', then up to 63 letters, digits,
                        '-', '_' or '.'
                      rule: >-
                        self.all(k,
                        k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && k.indexOf('/')
                        <= 253)
                    - message: pod-template-hash, controller-revision-hash and reselect.io/ keys are reserved
                      rule: >-
                        self.all(k, k != 'pod-template-hash' && k != 'controller-revision-hash' &&
                        !k.startsWith('reselect.io/'))
                type: object
                x-kubernetes-validations:
                - message: the selector must not be empty
                  rule: >-
                    (has(self.matchLabels) && size(self.matchLabels) > 0) ||
                    (has(self.matchExpressions) && size(self.matchExpressions) > 0)
              guardSeconds:
                description: >-
                  Seconds for which dependents are kept from going back to the old labels, even
                  once the migration is deleted. The default is 30 days.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              mergeFrom:
                description: >-
                  More Deployments whose pods join the target or targets. Without targets, they
                  are merged into the one in workloadRef. Immutable.
                items:
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  type: string
                maxItems: 63
                minItems: 1
                type: array
                x-kubernetes-list-type: set
              mode:
                default: Run
                description: >-
                  Run; Plan, which only fills in status; Pause; or Abort, which can't be taken
                  back.
                enum:
                - Run
                - Plan
                - Pause
                - Abort
                type: string
              onDeadline:
                default: Wait
                description: >-
                  Wait marks the migration Stalled. Abort undoes it, if it has started and the
                  old workload is not deleted yet.
                enum:
                - Wait
                - Abort
                type: string
              orphanPolicy:
                default: Retain
                description: "What to do with ReplicaSets and pods that have no controller: Retain, Adopt or Delete."
                enum:
                - Retain
                - Adopt
                - Delete
                type: string
              podLabels:
                description: >-
                  Pod label changes besides the selector's matchLabels. Old keys stay unless
                  removed. Immutable.
                nullable: true
                properties:
                  keepTerms:
                    description: >-
                      Affinity and spread terms that are not to follow the labels, as JSON pointers
                      into the pod spec.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 256
                    type: array
                  remove:
                    description: Keys to remove.
                    items:
                      maxLength: 317
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: pod-template-hash, controller-revision-hash and reselect.io/ keys are reserved
                        rule: >-
                          self != 'pod-template-hash' && self != 'controller-revision-hash' &&
                          !self.startsWith('reselect.io/')
                    maxItems: 128
                    type: array
                  set:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: Labels to add or change.
                    maxProperties: 128
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a label key is an optional DNS name and '/', then up to 63 letters, digits,
                        '-', '_' or '.'
                      rule: >-
                        self.all(k,
                        k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && k.indexOf('/')
                        <= 253)
                    - message: pod-template-hash, controller-revision-hash and reselect.io/ keys are reserved
                      rule: >-
                        self.all(k, k != 'pod-template-hash' && k != 'controller-revision-hash' &&
                        !k.startsWith('reselect.io/'))
                type: object
                x-kubernetes-validations:
                - message: a key can't be in both set and remove
                  rule: "!has(self.set) || !has(self.remove) || self.remove.all(k, !(k in self.set))"
              progressDeadlineSeconds:
                default: 600
                description: Seconds without progress before onDeadline applies.
                format: int32
                minimum: 1.0
                type: integer
              release:
                description: >-
                  The release that this migration is part of, as `reselect migrate -f` writes it.
                  Its id is immutable.
                nullable: true
                properties:
                  accepted:
                    description: >-
                      What the user has let pass, as KIND/NAME. A dependent is left as it is. The
                      workload itself may take labels that a DaemonSet selects.
                    items:
                      maxLength: 317
                      type: string
                    maxItems: 1024
                    type: array
                  after:
                    description: The migration that must be complete before this one starts.
                    maxLength: 253
                    nullable: true
                    type: string
                  id:
                    description: The same in each of its migrations.
                    maxLength: 63
                    minLength: 1
                    type: string
                  size:
                    description: >-
                      How many migrations it has in this namespace. None starts until all exist and
                      none is blocked.
                    format: int32
                    minimum: 1.0
                    type: integer
                  wishes:
                    description: >-
                      What the selectors that concern this workload are to become. They apply where
                      dependentPolicy says Update.
                    items:
                      properties:
                        from:
                          description: >-
                            The selector before, as in kubectl get -l. If the field has another, this entry
                            is ignored.
                          maxLength: 16384
                          type: string
                        name:
                          maxLength: 253
                          type: string
                        narrows:
                          description: Whether it is meant to lose some of its pods.
                          type: boolean
                        pinned:
                          description: Whether it is pinned to its pods until each migration that concerns it is done.
                          type: boolean
                        pointer:
                          description: The selector's field, as a JSON pointer.
                          maxLength: 512
                          type: string
                        resource:
                          description: Such as services or poddisruptionbudgets.policy.
                          maxLength: 317
                          type: string
                        to:
                          description: The selector afterwards.
                          maxLength: 16384
                          type: string
                      required:
                      - from
                      - name
                      - pointer
                      - resource
                      - to
                      type: object
                    maxItems: 1024
                    type: array
                required:
                - id
                - size
                type: object
              selector:
                description: >-
                  The new selector. With targets or mergeFrom it defaults to the current one.
                  Immutable.
                nullable: true
                properties:
                  matchExpressions:
                    description: Further requirements, all of which must hold.
                    items:
                      properties:
                        key:
                          description: The label's key.
                          maxLength: 317
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                          x-kubernetes-validations:
                          - message: pod-template-hash, controller-revision-hash and reselect.io/ keys are reserved
                            rule: >-
                              self != 'pod-template-hash' && self != 'controller-revision-hash' &&
                              !self.startsWith('reselect.io/')
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 128
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: Labels that a pod must have.
                    maxProperties: 128
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a label key is an optional DNS name and '/', then up to 63 letters, digits,
                        '-', '_' or '.'
                      rule: >-
                        self.all(k,
                        k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && k.indexOf('/')
                        <= 253)
                    - message: pod-template-hash, controller-revision-hash and reselect.io/ keys are reserved
                      rule: >-
                        self.all(k, k != 'pod-template-hash' && k != 'controller-revision-hash' &&
                        !k.startsWith('reselect.io/'))
                type: object
                x-kubernetes-validations:
                - message: the selector must not be empty
                  rule: >-
                    (has(self.matchLabels) && size(self.matchLabels) > 0) ||
                    (has(self.matchExpressions) && size(self.matchExpressions) > 0)
              statefulSet:
                description: >-
                  Other immutable fields of a StatefulSet to change. With it, selector is
                  optional. Immutable.
                nullable: true
                properties:
                  claimTemplates:
                    description: By name. What is left out stays.
                    items:
                      properties:
                        annotations:
                          additionalProperties:
                            type: string
                          description: In place of all its annotations.
                          nullable: true
                          type: object
                        labels:
                          additionalProperties:
                            type: string
                          description: In place of all the template's labels.
                          nullable: true
                          type: object
                        name:
                          description: The name of a template that the StatefulSet has.
                          maxLength: 253
                          minLength: 1
                          type: string
                        storage:
                          description: Such as 20Gi. It can only grow.
                          maxLength: 32
                          nullable: true
                          pattern: ^[0-9]+([.][0-9]+)?([kMGTPEm]|[KMGTPE]i|[eE][0-9]+)?$
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  existingClaims:
                    default: Keep
                    description: "Keep, or Update: the claims that exist get the size and the metadata too."
                    enum:
                    - Keep
                    - Update
                    type: string
                  podManagementPolicy:
                    description: OrderedReady or Parallel.
                    maxLength: 12
                    nullable: true
                    pattern: ^(OrderedReady|Parallel)$
                    type: string
                  serviceName:
                    description: A running pod keeps its DNS subdomain until it is replaced.
                    maxLength: 63
                    nullable: true
                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                    type: string
                type: object
              strategy:
                description: How the pods get their new labels.
                nullable: true
                properties:
                  rollingUpdate:
                    description: Budgets for RollingUpdate. Each defaults to the Deployment's own.
                    nullable: true
                    properties:
                      maxSurge:
                        description: Extra pods allowed, as a count or a percentage rounded up.
                        maxLength: 5
                        nullable: true
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a count such as 2 or a percentage such as 25%
                          rule: "type(self) == int ? self >= 0 && self <= 2147483647 : self.matches('^(0|[1-9][0-9]{0,3})%$')"
                      maxUnavailable:
                        description: Unavailable pods allowed, as a count or a percentage rounded down.
                        maxLength: 5
                        nullable: true
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a count such as 2 or a percentage up to 100%
                          rule: "type(self) == int ? self >= 0 && self <= 2147483647 : self.matches('^(100|[1-9]?[0-9])%$')"
                    type: object
                    x-kubernetes-validations:
                    - message: maxSurge and maxUnavailable can't both be 0
                      rule: "!(has(self.maxSurge) && string(self.maxSurge) in ['0', '0%'] && has(self.maxUnavailable) && string(self.maxUnavailable) in ['0', '0%'])"
                  type:
                    description: >-
                      RollingUpdate replaces each pod once; InPlace relabels the running pods. The
                      default is InPlace when no pod label or name changes or the workload can't run
                      extra pods, otherwise RollingUpdate.
                    enum:
                    - RollingUpdate
                    - InPlace
                    - null
                    nullable: true
                    type: string
                type: object
              targets:
                description: One entry renames the Deployment; several split it into shards. Immutable.
                items:
                  properties:
                    matchLabels:
                      additionalProperties:
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                        type: string
                      description: >-
                        Added to the selector and the pods of this target. These values win over the
                        selector's.
                      maxProperties: 128
                      type: object
                      x-kubernetes-validations:
                      - message: >-
                          a label key is an optional DNS name and '/', then up to 63 letters, digits,
                          '-', '_' or '.'
                        rule: >-
                          self.all(k,
                          k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && k.indexOf('/')
                          <= 253)
                      - message: pod-template-hash, controller-revision-hash and reselect.io/ keys are reserved
                        rule: >-
                          self.all(k, k != 'pod-template-hash' && k != 'controller-revision-hash' &&
                          !k.startsWith('reselect.io/'))
                    name:
                      description: The Deployment's name. A target may keep a source's.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    weight:
                      default: 1
                      description: This target's share of the replicas, relative to the others.
                      format: int32
                      minimum: 1.0
                      type: integer
                  required:
                  - name
                  type: object
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              temporaryLabels:
                additionalProperties:
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                  type: string
                description: >-
                  Labels for the temporary Deployment and the probe Service, where the cluster
                  demands some.
                maxProperties: 128
                type: object
                x-kubernetes-validations:
                - message: >-
                    a label key is an optional DNS name and '/', then up to 63 letters, digits,
                    '-', '_' or '.'
                  rule: >-
                    self.all(k,
                    k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && k.indexOf('/')
                    <= 253)
                - message: pod-template-hash, controller-revision-hash and reselect.io/ keys are reserved
                  rule: >-
                    self.all(k, k != 'pod-template-hash' && k != 'controller-revision-hash' &&
                    !k.startsWith('reselect.io/'))
              ttlSecondsAfterFinished:
                description: >-
                  Seconds after which a finished migration is deleted. Without it, it stays; so
                  does one that a GitOps tool tracks.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              workloadRef:
                description: The workload whose selector changes, in this namespace. Immutable.
                properties:
                  apiGroup:
                    default: apps
                    description: Always apps.
                    enum:
                    - apps
                    type: string
                  kind:
                    default: Deployment
                    description: Deployment, StatefulSet or DaemonSet.
                    enum:
                    - Deployment
                    - StatefulSet
                    - DaemonSet
                    type: string
                  name:
                    description: The workload's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - name
                type: object
            required:
            - workloadRef
            type: object
            x-kubernetes-validations:
            - message: give a selector, targets, or both; or mergeFrom; or statefulSet
              rule: >-
                has(self.selector) || has(self.targets) || has(self.mergeFrom) ||
                has(self.statefulSet) || has(self.podLabels) && has(self.release) &&
                self.?strategy.?type.orValue('') == 'InPlace'
            - message: statefulSet is only for a StatefulSet
              rule: "!has(self.statefulSet) || self.workloadRef.kind == 'StatefulSet'"
            - message: only a Deployment can be renamed or split
              rule: "!has(self.targets) || self.workloadRef.kind == 'Deployment'"
            - message: only a Deployment can be merged
              rule: "!has(self.mergeFrom) || self.workloadRef.kind == 'Deployment'"
            - message: mergeFrom names the sources besides the one in workloadRef
              rule: "!has(self.mergeFrom) || !(self.workloadRef.name in self.mergeFrom)"
            - message: mode is immutable once it is Abort
              rule: oldSelf.mode != 'Abort' || self.mode == 'Abort'
            - message: release is immutable; delete this migration and create another
              rule: >-
                has(self.release) == has(oldSelf.release) && (!has(self.release) ||
                self.release.id == oldSelf.release.id)
            - message: workloadRef is immutable; delete this migration and create another
              rule: >-
                has(self.workloadRef) == has(oldSelf.workloadRef) && (!has(self.workloadRef) ||
                self.workloadRef == oldSelf.workloadRef)
            - message: selector is immutable; delete this migration and create another
              rule: >-
                has(self.selector) == has(oldSelf.selector) && (!has(self.selector) ||
                self.selector == oldSelf.selector)
            - message: podLabels is immutable; delete this migration and create another
              rule: >-
                has(self.podLabels) == has(oldSelf.podLabels) && (!has(self.podLabels) ||
                self.podLabels == oldSelf.podLabels)
            - message: mergeFrom is immutable; delete this migration and create another
              rule: >-
                has(self.mergeFrom) == has(oldSelf.mergeFrom) && (!has(self.mergeFrom) ||
                self.mergeFrom == oldSelf.mergeFrom)
            - message: targets is immutable; delete this migration and create another
              rule: >-
                has(self.targets) == has(oldSelf.targets) && (!has(self.targets) ||
                self.targets == oldSelf.targets)
            - message: statefulSet is immutable; delete this migration and create another
              rule: >-
                has(self.statefulSet) == has(oldSelf.statefulSet) && (!has(self.statefulSet) ||
                self.statefulSet == oldSelf.statefulSet)
          status:
            default:
              observedGeneration: -1
            description: How far the migration has come.
            nullable: true
            properties:
              abortCause:
                description: What the migration was waiting for when onDeadline aborted it.
                nullable: true
                type: string
              before:
                description: What a complete migration has replaced, for `reselect undo`.
                nullable: true
                properties:
                  dependents:
                    description: Each selector of a dependent that was changed.
                    items:
                      properties:
                        from:
                          description: >-
                            The selector before, as in kubectl get -l. If the field has another, this entry
                            is ignored.
                          maxLength: 16384
                          type: string
                        name:
                          maxLength: 253
                          type: string
                        narrows:
                          description: Whether it is meant to lose some of its pods.
                          type: boolean
                        pinned:
                          description: Whether it is pinned to its pods until each migration that concerns it is done.
                          type: boolean
                        pointer:
                          description: The selector's field, as a JSON pointer.
                          maxLength: 512
                          type: string
                        resource:
                          description: Such as services or poddisruptionbudgets.policy.
                          maxLength: 317
                          type: string
                        to:
                          description: The selector afterwards.
                          maxLength: 16384
                          type: string
                      required:
                      - from
                      - name
                      - pointer
                      - resource
                      - to
                      type: object
                    type: array
                  selector:
                    description: The workload's selector, as in kubectl get -l. The plan has its labels.
                    type: string
                  shards:
                    description: For a split or a merge, the Deployments that there were.
                    items:
                      properties:
                        labels:
                          additionalProperties:
                            type: string
                          description: The labels of its pod template.
                          type: object
                        name:
                          type: string
                        replicas:
                          format: int64
                          type: integer
                        selector:
                          description: As in kubectl get -l.
                          type: string
                      required:
                      - labels
                      - name
                      - replicas
                      - selector
                      type: object
                    type: array
                  statefulSet:
                    description: The StatefulSet's fields that were changed, but for sizes, which can't go back.
                    nullable: true
                    properties:
                      claimTemplates:
                        description: By name. What is left out stays.
                        items:
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              description: In place of all its annotations.
                              nullable: true
                              type: object
                            labels:
                              additionalProperties:
                                type: string
                              description: In place of all the template's labels.
                              nullable: true
                              type: object
                            name:
                              description: The name of a template that the StatefulSet has.
                              maxLength: 253
                              minLength: 1
                              type: string
                            storage:
                              description: Such as 20Gi. It can only grow.
                              maxLength: 32
                              nullable: true
                              pattern: ^[0-9]+([.][0-9]+)?([kMGTPEm]|[KMGTPE]i|[eE][0-9]+)?$
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      existingClaims:
                        default: Keep
                        description: "Keep, or Update: the claims that exist get the size and the metadata too."
                        enum:
                        - Keep
                        - Update
                        type: string
                      podManagementPolicy:
                        description: OrderedReady or Parallel.
                        maxLength: 12
                        nullable: true
                        pattern: ^(OrderedReady|Parallel)$
                        type: string
                      serviceName:
                        description: A running pod keeps its DNS subdomain until it is replaced.
                        maxLength: 63
                        nullable: true
                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                        type: string
                    type: object
                required:
                - selector
                type: object
              completionTime:
                description: When the migration completed or was aborted.
                format: date-time
                nullable: true
                type: string
              conditions:
                description: Complete, Reconciling and Stalled.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              contention:
                description: How often a field had to be taken from another writer.
                nullable: true
                properties:
                  count:
                    format: int64
                    type: integer
                  lastTime:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                required:
                - count
                - lastTime
                type: object
              growingClaims:
                description: >-
                  The first 50 claims that waited for the storage driver to grow them when the
                  migration ended.
                items:
                  type: string
                type: array
              guard:
                description: >-
                  What the admission policy needs in order to refuse a write that would take a
                  dependent off the pods. When the migration ends, a SelectorGuard takes over.
                nullable: true
                properties:
                  dependents:
                    description: UIDs of the Services, budgets and policies that are guarded.
                    items:
                      type: string
                    type: array
                  newLabels:
                    description: Each target's afterwards.
                    items:
                      additionalProperties:
                        type: string
                      type: object
                    type: array
                  oldLabels:
                    additionalProperties:
                      type: string
                    description: The template's labels before.
                    type: object
                  otherKeys:
                    description: Keys that the pods have and the template lacks. Terms on them are taken to hold.
                    items:
                      type: string
                    type: array
                  pods:
                    description: "Which labels the pods have: Old, New, or Both while they change."
                    enum:
                    - Old
                    - Both
                    - New
                    type: string
                required:
                - dependents
                - newLabels
                - oldLabels
                - otherKeys
                - pods
                type: object
              handOverTime:
                description: When the old workload was deleted. From then on the migration only goes forward.
                format: date-time
                nullable: true
                type: string
              lastProgressTime:
                description: When the migration last moved. The deadline counts from here.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              phase:
                description: A summary for people. Programs should read the conditions.
                enum:
                - Planned
                - Blocked
                - Migrating
                - Paused
                - Aborting
                - Aborted
                - Complete
                - null
                nullable: true
                type: string
              plan:
                description: What the migration will do, or did.
                nullable: true
                properties:
                  blockers:
                    description: The first 50 things that stop it.
                    items:
                      properties:
                        message:
                          type: string
                        reason:
                          type: string
                      required:
                      - message
                      - reason
                      type: object
                    type: array
                  dependents:
                    description: The first 50 objects that refer to the pods or the workload and are affected.
                    items:
                      properties:
                        action:
                          enum:
                          - Update
                          - Block
                          - Ignore
                          type: string
                        change:
                          type: string
                        kind:
                          type: string
                        name:
                          description: With its namespace in front, if that is another one.
                          type: string
                      required:
                      - action
                      - change
                      - kind
                      - name
                      type: object
                    type: array
                  orphanCount:
                    default: 0
                    description: How many orphans there are in all.
                    format: int64
                    type: integer
                  orphans:
                    description: The first 50 orphans.
                    items:
                      properties:
                        action:
                          enum:
                          - Retain
                          - Adopt
                          - Delete
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        uid:
                          type: string
                      required:
                      - action
                      - kind
                      - name
                      - uid
                      type: object
                    type: array
                  steps:
                    description: The steps, in order.
                    items:
                      type: string
                    type: array
                  targets:
                    description: The selector and label changes of each target.
                    items:
                      properties:
                        name:
                          type: string
                        removeLabels:
                          items:
                            type: string
                          type: array
                        replicas:
                          format: int64
                          type: integer
                        retiredLabels:
                          additionalProperties:
                            type: string
                          description: The values that the changed and removed labels had.
                          type: object
                        selector:
                          type: string
                        setLabels:
                          additionalProperties:
                            type: string
                          type: object
                      required:
                      - name
                      - replicas
                      - selector
                      type: object
                    type: array
                  warnings:
                    description: The first 50 things worth knowing that don't stop the migration.
                    items:
                      type: string
                    type: array
                type: object
              progress:
                description: Ready pods of the targets, out of those wanted.
                nullable: true
                type: string
              replicas:
                description: >-
                  The replicas wanted in all, kept while RollingUpdate scales the old Deployment
                  down.
                format: int64
                nullable: true
                type: integer
              selectorContention:
                description: How often of late another writer has taken a dependent off the pods.
                nullable: true
                properties:
                  count:
                    format: int64
                    type: integer
                  culprit:
                    description: Who last wrote what.
                    type: string
                  lastTime:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                required:
                - count
                - culprit
                - lastTime
                type: object
              snapshot:
                description: The ControllerRevision that holds the workload while the migration runs.
                nullable: true
                properties:
                  hash:
                    description: SHA-256 of the stored text.
                    type: string
                  name:
                    type: string
                  uid:
                    type: string
                required:
                - hash
                - name
                - uid
                type: object
              source:
                description: The pods of the workload being replaced, or of all those in a merge.
                nullable: true
                properties:
                  name:
                    type: string
                  readyReplicas:
                    format: int64
                    type: integer
                  replicas:
                    description: "The pods wanted: for a target, its share when the migration is done."
                    format: int64
                    type: integer
                required:
                - name
                - readyReplicas
                - replicas
                type: object
              sourceReplicas:
                additionalProperties:
                  format: int64
                  type: integer
                description: The same for each Deployment of a merge.
                type: object
              specChangeTime:
                description: When the spec was last changed, and so the rights of its writer were checked.
                format: date-time
                nullable: true
                type: string
              startTime:
                description: When the first change was made.
                format: date-time
                nullable: true
                type: string
              step:
                description: The step to run next. A restarted operator resumes here.
                nullable: true
                type: string
              strategy:
                description: The strategy in use. It is fixed once the migration has started.
                enum:
                - RollingUpdate
                - InPlace
                - null
                nullable: true
                type: string
              suspendedAutoscalers:
                description: The first 50 autoscalers that can't scale the workload until the migration ends.
                items:
                  type: string
                type: array
              targets:
                description: The pods of each target.
                items:
                  properties:
                    name:
                      type: string
                    readyReplicas:
                      format: int64
                      type: integer
                    replicas:
                      description: "The pods wanted: for a target, its share when the migration is done."
                      format: int64
                      type: integer
                  required:
                  - name
                  - readyReplicas
                  - replicas
                  type: object
                type: array
            type: object
        required:
        - spec
        title: SelectorMigration
        type: object
    served: true
    storage: true
    subresources:
      status: {}
