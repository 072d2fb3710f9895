# Rendered from config/chart by `make generate`.
---
# Source: reselect/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "reselect-system"
  labels:
    pod-security.kubernetes.io/enforce: restricted

---
# Source: reselect/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: reselect
  namespace: "reselect-system"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: reselect

---
# Source: reselect/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "reselect"
  namespace: "reselect-system"
---
# Source: reselect/templates/crd.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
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
        description: Changes the immutable selector of a Deployment, StatefulSet or
          DaemonSet with no outage.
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
                description: What to do with objects that would stop selecting the
                  pods.
                properties:
                  autoscalers:
                    default: Update
                    description: 'For HorizontalPodAutoscalers, KEDA and VerticalPodAutoscalers:
                      Update, Block or Ignore.'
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
                    description: For one custom kind, named like servers.policy.linkerd.io,
                      in place of its entry above. Not for PodMonitors.
                    maxProperties: 256
                    type: object
                  monitors:
                    default: Update
                    description: 'For PodMonitors and their like: Update, Block or
                      Ignore.'
                    enum:
                    - Update
                    - Block
                    - Ignore
                    type: string
                  networkPolicies:
                    default: Block
                    description: 'For NetworkPolicies: Update, Block or Ignore.'
                    enum:
                    - Update
                    - Block
                    - Ignore
                    type: string
                  others:
                    default: Block
                    description: 'For every other kind of the catalogue or of a DependentRule:
                      Update, Block or Ignore.'
                    enum:
                    - Update
                    - Block
                    - Ignore
                    type: string
                  podDisruptionBudgets:
                    default: Update
                    description: 'For PodDisruptionBudgets: Update, Block or Ignore.'
                    enum:
                    - Update
                    - Block
                    - Ignore
                    type: string
                  services:
                    default: Update
                    description: 'For Services: Update, Block or Ignore.'
                    enum:
                    - Update
                    - Block
                    - Ignore
                    type: string
                type: object
              from:
                description: The selector that the workload must have for this migration
                  to run. With it, one that stays in Git never runs out of turn.
                nullable: true
                properties:
                  matchExpressions:
                    description: Further requirements, all of which must hold.
                    items:
                      properties:
                        key:
                          description: The label's key.
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                          x-kubernetes-validations:
                          - message: pod-template-hash, controller-revision-hash and
                              reselect.io/ keys are reserved
                            rule: self != 'pod-template-hash' && self != 'controller-revision-hash'
                              && !self.startsWith('reselect.io/')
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
                      - message: In and NotIn need values; Exists and DoesNotExist
                          take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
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
                    - message: a label key is an optional DNS name and '/', then up
                        to 63 letters, digits, '-', '_' or '.'
                      rule: self.all(k, k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                        && k.indexOf('/') <= 253)
                    - message: pod-template-hash, controller-revision-hash and reselect.io/
                        keys are reserved
                      rule: self.all(k, k != 'pod-template-hash' && k != 'controller-revision-hash'
                        && !k.startsWith('reselect.io/'))
                type: object
                x-kubernetes-validations:
                - message: the selector must not be empty
                  rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions)
                    && size(self.matchExpressions) > 0)
              guardSeconds:
                description: Seconds for which dependents are kept from going back
                  to the old labels, even once the migration is deleted. The default
                  is 30 days.
                format: int32
                minimum: 0
                nullable: true
                type: integer
              mergeFrom:
                description: More Deployments whose pods join the target or targets.
                  Without targets, they are merged into the one in workloadRef. Immutable.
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
                description: Run; Plan, which only fills in status; Pause; or Abort,
                  which can't be taken back.
                enum:
                - Run
                - Plan
                - Pause
                - Abort
                type: string
              onDeadline:
                default: Wait
                description: Wait marks the migration Stalled. Abort undoes it, if
                  it has started and the old workload is not deleted yet.
                enum:
                - Wait
                - Abort
                type: string
              orphanPolicy:
                default: Retain
                description: 'What to do with ReplicaSets and pods that have no controller:
                  Retain, Adopt or Delete.'
                enum:
                - Retain
                - Adopt
                - Delete
                type: string
              podLabels:
                description: Pod label changes besides the selector's matchLabels.
                  Old keys stay unless removed. Immutable.
                nullable: true
                properties:
                  keepTerms:
                    description: Affinity and spread terms that are not to follow
                      the labels, as JSON pointers into the pod spec.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 256
                    type: array
                  remove:
                    description: Keys to remove.
                    items:
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: pod-template-hash, controller-revision-hash and reselect.io/
                          keys are reserved
                        rule: self != 'pod-template-hash' && self != 'controller-revision-hash'
                          && !self.startsWith('reselect.io/')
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
                    - message: a label key is an optional DNS name and '/', then up
                        to 63 letters, digits, '-', '_' or '.'
                      rule: self.all(k, k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                        && k.indexOf('/') <= 253)
                    - message: pod-template-hash, controller-revision-hash and reselect.io/
                        keys are reserved
                      rule: self.all(k, k != 'pod-template-hash' && k != 'controller-revision-hash'
                        && !k.startsWith('reselect.io/'))
                type: object
                x-kubernetes-validations:
                - message: a key can't be in both set and remove
                  rule: '!has(self.set) || !has(self.remove) || self.remove.all(k,
                    !(k in self.set))'
              progressDeadlineSeconds:
                default: 600
                description: Seconds without progress before onDeadline applies.
                format: int32
                minimum: 1
                type: integer
              release:
                description: The release that this migration is part of, as `reselect
                  migrate -f` writes it. Its id is immutable.
                nullable: true
                properties:
                  accepted:
                    description: What the user has let pass, as KIND/NAME. A dependent
                      is left as it is. The workload itself may take labels that a
                      DaemonSet selects.
                    items:
                      maxLength: 317
                      type: string
                    maxItems: 1024
                    type: array
                  after:
                    description: The migration that must be complete before this one
                      starts.
                    maxLength: 253
                    nullable: true
                    type: string
                  id:
                    description: The same in each of its migrations.
                    maxLength: 63
                    minLength: 1
                    type: string
                  size:
                    description: How many migrations it has in this namespace. None
                      starts until all exist and none is blocked.
                    format: int32
                    minimum: 1
                    type: integer
                  wishes:
                    description: What the selectors that concern this workload are
                      to become. They apply where dependentPolicy says Update.
                    items:
                      properties:
                        from:
                          description: The selector before, as in kubectl get -l.
                            If the field has another, this entry is ignored.
                          maxLength: 16384
                          type: string
                        name:
                          maxLength: 253
                          type: string
                        narrows:
                          description: Whether it is meant to lose some of its pods.
                          type: boolean
                        pinned:
                          description: Whether it is pinned to its pods until each
                            migration that concerns it is done.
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
                description: The new selector. With targets or mergeFrom it defaults
                  to the current one. Immutable.
                nullable: true
                properties:
                  matchExpressions:
                    description: Further requirements, all of which must hold.
                    items:
                      properties:
                        key:
                          description: The label's key.
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                          x-kubernetes-validations:
                          - message: pod-template-hash, controller-revision-hash and
                              reselect.io/ keys are reserved
                            rule: self != 'pod-template-hash' && self != 'controller-revision-hash'
                              && !self.startsWith('reselect.io/')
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
                      - message: In and NotIn need values; Exists and DoesNotExist
                          take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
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
                    - message: a label key is an optional DNS name and '/', then up
                        to 63 letters, digits, '-', '_' or '.'
                      rule: self.all(k, k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                        && k.indexOf('/') <= 253)
                    - message: pod-template-hash, controller-revision-hash and reselect.io/
                        keys are reserved
                      rule: self.all(k, k != 'pod-template-hash' && k != 'controller-revision-hash'
                        && !k.startsWith('reselect.io/'))
                type: object
                x-kubernetes-validations:
                - message: the selector must not be empty
                  rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions)
                    && size(self.matchExpressions) > 0)
              statefulSet:
                description: Other immutable fields of a StatefulSet to change. With
                  it, selector is optional. Immutable.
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
                          description: The name of a template that the StatefulSet
                            has.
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
                    description: 'Keep, or Update: the claims that exist get the size
                      and the metadata too.'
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
                    description: A running pod keeps its DNS subdomain until it is
                      replaced.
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
                    description: Budgets for RollingUpdate. Each defaults to the Deployment's
                      own.
                    nullable: true
                    properties:
                      maxSurge:
                        description: Extra pods allowed, as a count or a percentage
                          rounded up.
                        maxLength: 5
                        nullable: true
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a count such as 2 or a percentage such
                            as 25%
                          rule: 'type(self) == int ? self >= 0 && self <= 2147483647
                            : self.matches(''^(0|[1-9][0-9]{0,3})%$'')'
                      maxUnavailable:
                        description: Unavailable pods allowed, as a count or a percentage
                          rounded down.
                        maxLength: 5
                        nullable: true
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a count such as 2 or a percentage up to
                            100%
                          rule: 'type(self) == int ? self >= 0 && self <= 2147483647
                            : self.matches(''^(100|[1-9]?[0-9])%$'')'
                    type: object
                    x-kubernetes-validations:
                    - message: maxSurge and maxUnavailable can't both be 0
                      rule: '!(has(self.maxSurge) && string(self.maxSurge) in [''0'',
                        ''0%''] && has(self.maxUnavailable) && string(self.maxUnavailable)
                        in [''0'', ''0%''])'
                  type:
                    description: RollingUpdate replaces each pod once; InPlace relabels
                      the running pods. The default is InPlace when no pod label or
                      name changes or the workload can't run extra pods, otherwise
                      RollingUpdate.
                    enum:
                    - RollingUpdate
                    - InPlace
                    - null
                    nullable: true
                    type: string
                type: object
              targets:
                description: One entry renames the Deployment; several split it into
                  shards. Immutable.
                items:
                  properties:
                    matchLabels:
                      additionalProperties:
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                        type: string
                      description: Added to the selector and the pods of this target.
                        These values win over the selector's.
                      maxProperties: 128
                      type: object
                      x-kubernetes-validations:
                      - message: a label key is an optional DNS name and '/', then
                          up to 63 letters, digits, '-', '_' or '.'
                        rule: self.all(k, k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                          && k.indexOf('/') <= 253)
                      - message: pod-template-hash, controller-revision-hash and reselect.io/
                          keys are reserved
                        rule: self.all(k, k != 'pod-template-hash' && k != 'controller-revision-hash'
                          && !k.startsWith('reselect.io/'))
                    name:
                      description: The Deployment's name. A target may keep a source's.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    weight:
                      default: 1
                      description: This target's share of the replicas, relative to
                        the others.
                      format: int32
                      minimum: 1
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
                description: Labels for the temporary Deployment and the probe Service,
                  where the cluster demands some.
                maxProperties: 128
                type: object
                x-kubernetes-validations:
                - message: a label key is an optional DNS name and '/', then up to
                    63 letters, digits, '-', '_' or '.'
                  rule: self.all(k, k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                    && k.indexOf('/') <= 253)
                - message: pod-template-hash, controller-revision-hash and reselect.io/
                    keys are reserved
                  rule: self.all(k, k != 'pod-template-hash' && k != 'controller-revision-hash'
                    && !k.startsWith('reselect.io/'))
              ttlSecondsAfterFinished:
                description: Seconds after which a finished migration is deleted.
                  Without it, it stays; so does one that a GitOps tool tracks.
                format: int32
                minimum: 0
                nullable: true
                type: integer
              workloadRef:
                description: The workload whose selector changes, in this namespace.
                  Immutable.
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
              rule: has(self.selector) || has(self.targets) || has(self.mergeFrom)
                || has(self.statefulSet) || has(self.podLabels) && has(self.release)
                && self.?strategy.?type.orValue('') == 'InPlace'
            - message: statefulSet is only for a StatefulSet
              rule: '!has(self.statefulSet) || self.workloadRef.kind == ''StatefulSet'''
            - message: only a Deployment can be renamed or split
              rule: '!has(self.targets) || self.workloadRef.kind == ''Deployment'''
            - message: only a Deployment can be merged
              rule: '!has(self.mergeFrom) || self.workloadRef.kind == ''Deployment'''
            - message: mergeFrom names the sources besides the one in workloadRef
              rule: '!has(self.mergeFrom) || !(self.workloadRef.name in self.mergeFrom)'
            - message: mode is immutable once it is Abort
              rule: oldSelf.mode != 'Abort' || self.mode == 'Abort'
            - message: release is immutable; delete this migration and create another
              rule: has(self.release) == has(oldSelf.release) && (!has(self.release)
                || self.release.id == oldSelf.release.id)
            - message: workloadRef is immutable; delete this migration and create
                another
              rule: has(self.workloadRef) == has(oldSelf.workloadRef) && (!has(self.workloadRef)
                || self.workloadRef == oldSelf.workloadRef)
            - message: selector is immutable; delete this migration and create another
              rule: has(self.selector) == has(oldSelf.selector) && (!has(self.selector)
                || self.selector == oldSelf.selector)
            - message: podLabels is immutable; delete this migration and create another
              rule: has(self.podLabels) == has(oldSelf.podLabels) && (!has(self.podLabels)
                || self.podLabels == oldSelf.podLabels)
            - message: mergeFrom is immutable; delete this migration and create another
              rule: has(self.mergeFrom) == has(oldSelf.mergeFrom) && (!has(self.mergeFrom)
                || self.mergeFrom == oldSelf.mergeFrom)
            - message: targets is immutable; delete this migration and create another
              rule: has(self.targets) == has(oldSelf.targets) && (!has(self.targets)
                || self.targets == oldSelf.targets)
            - message: statefulSet is immutable; delete this migration and create
                another
              rule: has(self.statefulSet) == has(oldSelf.statefulSet) && (!has(self.statefulSet)
                || self.statefulSet == oldSelf.statefulSet)
          status:
            default:
              observedGeneration: -1
            description: How far the migration has come.
            nullable: true
            properties:
              abortCause:
                description: What the migration was waiting for when onDeadline aborted
                  it.
                nullable: true
                type: string
              before:
                description: What a complete migration has replaced, for `reselect
                  undo`.
                nullable: true
                properties:
                  dependents:
                    description: Each selector of a dependent that was changed.
                    items:
                      properties:
                        from:
                          description: The selector before, as in kubectl get -l.
                            If the field has another, this entry is ignored.
                          maxLength: 16384
                          type: string
                        name:
                          maxLength: 253
                          type: string
                        narrows:
                          description: Whether it is meant to lose some of its pods.
                          type: boolean
                        pinned:
                          description: Whether it is pinned to its pods until each
                            migration that concerns it is done.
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
                    description: The workload's selector, as in kubectl get -l. The
                      plan has its labels.
                    type: string
                  shards:
                    description: For a split or a merge, the Deployments that there
                      were.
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
                    description: The StatefulSet's fields that were changed, but for
                      sizes, which can't go back.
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
                              description: The name of a template that the StatefulSet
                                has.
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
                        description: 'Keep, or Update: the claims that exist get the
                          size and the metadata too.'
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
                        description: A running pod keeps its DNS subdomain until it
                          is replaced.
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
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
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
                    description: Time is a wrapper around time.Time which supports
                      correct marshaling to YAML and JSON.  Wrappers are provided
                      for many of the factory methods that the time package offers.
                    format: date-time
                    type: string
                required:
                - count
                - lastTime
                type: object
              growingClaims:
                description: The first 50 claims that waited for the storage driver
                  to grow them when the migration ended.
                items:
                  type: string
                type: array
              guard:
                description: What the admission policy needs in order to refuse a
                  write that would take a dependent off the pods. When the migration
                  ends, a SelectorGuard takes over.
                nullable: true
                properties:
                  dependents:
                    description: UIDs of the Services, budgets and policies that are
                      guarded.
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
                    description: Keys that the pods have and the template lacks. Terms
                      on them are taken to hold.
                    items:
                      type: string
                    type: array
                  pods:
                    description: 'Which labels the pods have: Old, New, or Both while
                      they change.'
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
                description: When the old workload was deleted. From then on the migration
                  only goes forward.
                format: date-time
                nullable: true
                type: string
              lastProgressTime:
                description: When the migration last moved. The deadline counts from
                  here.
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
                    description: The first 50 objects that refer to the pods or the
                      workload and are affected.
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
                          description: With its namespace in front, if that is another
                            one.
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
                          description: The values that the changed and removed labels
                            had.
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
                    description: The first 50 things worth knowing that don't stop
                      the migration.
                    items:
                      type: string
                    type: array
                type: object
              progress:
                description: Ready pods of the targets, out of those wanted.
                nullable: true
                type: string
              replicas:
                description: The replicas wanted in all, kept while RollingUpdate
                  scales the old Deployment down.
                format: int64
                nullable: true
                type: integer
              selectorContention:
                description: How often of late another writer has taken a dependent
                  off the pods.
                nullable: true
                properties:
                  count:
                    format: int64
                    type: integer
                  culprit:
                    description: Who last wrote what.
                    type: string
                  lastTime:
                    description: Time is a wrapper around time.Time which supports
                      correct marshaling to YAML and JSON.  Wrappers are provided
                      for many of the factory methods that the time package offers.
                    format: date-time
                    type: string
                required:
                - count
                - culprit
                - lastTime
                type: object
              snapshot:
                description: The ControllerRevision that holds the workload while
                  the migration runs.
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
                description: The pods of the workload being replaced, or of all those
                  in a merge.
                nullable: true
                properties:
                  name:
                    type: string
                  readyReplicas:
                    format: int64
                    type: integer
                  replicas:
                    description: 'The pods wanted: for a target, its share when the
                      migration is done.'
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
                description: When the spec was last changed, and so the rights of
                  its writer were checked.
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
                description: The strategy in use. It is fixed once the migration has
                  started.
                enum:
                - RollingUpdate
                - InPlace
                - null
                nullable: true
                type: string
              suspendedAutoscalers:
                description: The first 50 autoscalers that can't scale the workload
                  until the migration ends.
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
                      description: 'The pods wanted: for a target, its share when
                        the migration is done.'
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
---
# Source: reselect/templates/crd.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: dependentrules.reselect.io
spec:
  group: reselect.io
  names:
    kind: DependentRule
    plural: dependentrules
    singular: dependentrule
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.group
      name: Group
      type: string
    - jsonPath: .spec.kind
      name: Kind
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Teaches reselect a kind that selects pods or names a workload,
          so that it blocks a migration or follows.
        properties:
          spec:
            description: The kind, and where it keeps its selectors or names a workload.
            properties:
              because:
                description: Why it can't follow, for the message.
                maxLength: 256
                nullable: true
                type: string
              group:
                description: The API group. Immutable.
                maxLength: 253
                pattern: ^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              handling:
                default: Follow
                description: 'Follow: it is edited if the policy says Update. Block:
                  it is never edited. Warn: only `reselect plan` looks at it. Immutable.'
                enum:
                - Warn
                - Follow
                - Block
                type: string
              keys:
                description: How its selectors spell their keys, if not as the pods
                  do.
                nullable: true
                properties:
                  foreign:
                    default: []
                    description: The starts of other keys that are no pod labels.
                      Their terms are kept, and taken to hold.
                    items:
                      type: string
                    type: array
                  namespace:
                    description: The key that stands for the pod's namespace.
                    nullable: true
                    type: string
                  namespaceLabels:
                    description: The start of the keys that stand for its namespace's
                      labels.
                    nullable: true
                    type: string
                  prefixes:
                    default: []
                    description: A key may begin with one of these. It is kept.
                    items:
                      type: string
                    type: array
                type: object
              kind:
                description: The kind, or * for each kind of the group if the rule
                  only warns. Immutable.
                maxLength: 63
                pattern: ^([A-Z][A-Za-z0-9]*|[*])$
                type: string
              policy:
                default: others
                description: The entry of a migration's dependentPolicy that applies.
                  Immutable.
                enum:
                - services
                - podDisruptionBudgets
                - autoscalers
                - monitors
                - networkPolicies
                - others
                type: string
              references:
                description: The fields that name a workload, each an object with
                  a name and a kind.
                items:
                  properties:
                    annotation:
                      description: For ByAnnotation.
                      maxLength: 317
                      nullable: true
                      type: string
                    freeze:
                      description: 'How to keep it from scaling during a roll, rename
                        or split: ByName points it at a missing name, and ByAnnotation
                        sets that to true.'
                      enum:
                      - ByName
                      - ByAnnotation
                      - null
                      nullable: true
                      type: string
                    least:
                      description: The path of its fewest replicas, which a split
                        divides.
                      maxLength: 256
                      nullable: true
                      pattern: ^[A-Za-z_][-A-Za-z0-9_]*(\[\])?([.][A-Za-z_][-A-Za-z0-9_]*(\[\])?)*$
                      type: string
                    most:
                      description: The path of its most replicas.
                      maxLength: 256
                      nullable: true
                      pattern: ^[A-Za-z_][-A-Za-z0-9_]*(\[\])?([.][A-Za-z_][-A-Za-z0-9_]*(\[\])?)*$
                      type: string
                    overriddenBy:
                      description: An annotation under which it scales even so. It
                        blocks.
                      maxLength: 317
                      nullable: true
                      type: string
                    path:
                      description: Such as spec.scaleTargetRef.
                      maxLength: 256
                      pattern: ^[A-Za-z_][-A-Za-z0-9_]*(\[\])?([.][A-Za-z_][-A-Za-z0-9_]*(\[\])?)*$
                      type: string
                    unique:
                      description: The path of a field that no two objects can share,
                        which a split's copies leave out.
                      maxLength: 256
                      nullable: true
                      pattern: ^[A-Za-z_][-A-Za-z0-9_]*(\[\])?([.][A-Za-z_][-A-Za-z0-9_]*(\[\])?)*$
                      type: string
                  required:
                  - path
                  type: object
                maxItems: 1
                type: array
              selectors:
                description: The fields that select pods.
                items:
                  properties:
                    alternatives:
                      default: false
                      description: Whether the items of its last list are peers, so
                        that a pod needs only one of them.
                      type: boolean
                    format:
                      description: 'Map, LabelSelector, or Expression: a text that
                        blocks if it names a key that changes.'
                      enum:
                      - Map
                      - LabelSelector
                      - Expression
                      type: string
                    grants:
                      description: The path of what it gives the pods, such as ports.
                        An update that changes all of that is no change of selector.
                      maxLength: 256
                      nullable: true
                      pattern: ^[A-Za-z_][-A-Za-z0-9_]*(\[\])?([.][A-Za-z_][-A-Za-z0-9_]*(\[\])?)*$
                      type: string
                    host:
                      description: The path of the DNS name of the Service among whose
                        pods it picks.
                      maxLength: 256
                      nullable: true
                      pattern: ^[A-Za-z_][-A-Za-z0-9_]*(\[\])?([.][A-Za-z_][-A-Za-z0-9_]*(\[\])?)*$
                      type: string
                    namespaceNames:
                      description: 'The path of their names: one name, a list, or
                        an object with any and matchNames.'
                      maxLength: 256
                      nullable: true
                      pattern: ^[A-Za-z_][-A-Za-z0-9_]*(\[\])?([.][A-Za-z_][-A-Za-z0-9_]*(\[\])?)*$
                      type: string
                    namespaceSelector:
                      description: The path of a selector of the namespaces that it
                        reaches instead.
                      maxLength: 256
                      nullable: true
                      pattern: ^[A-Za-z_][-A-Za-z0-9_]*(\[\])?([.][A-Za-z_][-A-Za-z0-9_]*(\[\])?)*$
                      type: string
                    path:
                      description: Such as spec.checks[].pods, where [] is each item
                        of a list.
                      maxLength: 256
                      pattern: ^[A-Za-z_][-A-Za-z0-9_]*(\[\])?([.][A-Za-z_][-A-Za-z0-9_]*(\[\])?)*$
                      type: string
                    reach:
                      default: Namespace
                      description: 'Namespace: its object''s own, or all for a cluster-scoped
                        object. Cluster: all. Callers: all, but it may be edited while
                        only its own namespace has such pods.'
                      enum:
                      - Namespace
                      - Cluster
                      - Callers
                      type: string
                    rootNamespace:
                      description: An object in this namespace reaches all.
                      maxLength: 63
                      nullable: true
                      type: string
                  required:
                  - format
                  - path
                  type: object
                maxItems: 64
                type: array
            required:
            - group
            - kind
            type: object
            x-kubernetes-validations:
            - message: give selectors or references
              rule: has(self.selectors) && size(self.selectors) > 0 || has(self.references)
                && size(self.references) > 0
            - message: only a rule that warns may have the kind *
              rule: self.kind != '*' || self.handling == 'Warn'
            - message: group is immutable; delete this rule and create another
              rule: self.group == oldSelf.group
            - message: kind is immutable; delete this rule and create another
              rule: self.kind == oldSelf.kind
            - message: policy is immutable; delete this rule and create another
              rule: self.policy == oldSelf.policy
            - message: handling is immutable; delete this rule and create another
              rule: self.handling == oldSelf.handling
          status:
            description: Whether the rule is in force.
            nullable: true
            properties:
              conditions:
                description: Ready.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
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
              inForceTime:
                description: When it came into force, if that was after it was written.
                  An older migration does not edit its kind.
                format: date-time
                nullable: true
                type: string
              resource:
                description: The kind's plural, as RBAC names it.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: DependentRule
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: reselect/templates/crd.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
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
        description: Keeps Services, budgets and policies from going back to labels
          that a migrated workload no longer has. Delete it to allow that.
        properties:
          spec:
            description: The labels that a workload has and those that it had. reselect
              writes it.
            properties:
              dependents:
                description: UIDs of the Services, budgets and policies that are guarded.
                items:
                  type: string
                type: array
              exemptWriter:
                description: The field manager, with its Kustomization, of a tool
                  that takes the workload back by force, and so is let through.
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
                description: The SelectorMigration that last changed it, which may
                  be gone.
                type: string
              otherKeys:
                description: Keys that the pods have and the templates lack. Terms
                  on them are taken to hold.
                items:
                  type: string
                type: array
              reachable:
                description: Those labels with the earlier values that an ordinary
                  rollout could bring back.
                items:
                  additionalProperties:
                    type: string
                  type: object
                type: array
              retired:
                description: What the workload had before each migration, the latest
                  first.
                items:
                  properties:
                    expiryTime:
                      description: When they are no longer guarded against.
                      format: date-time
                      type: string
                    inUseBy:
                      description: A running workload that has these labels, so that
                        a selector may move to them.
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

---
# Source: reselect/templates/dependent-roles.yaml
# The kinds of the catalogue. docs/reference/dependents.md lists them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reselect:catalogue
rules:
  - apiGroups: [azmonitoring.coreos.com]
    resources: [podmonitors]
    verbs: [get, list, watch, patch]
  - apiGroups: [operator.victoriametrics.com]
    resources: [vmpodscrapes]
    verbs: [get, list, watch, patch]
  - apiGroups: [monitoring.googleapis.com]
    resources: [podmonitorings]
    verbs: [get, list, watch, patch]
  - apiGroups: [monitoring.googleapis.com]
    resources: [clusterpodmonitorings]
    verbs: [get, list, watch]
  - apiGroups: [security.istio.io]
    resources: [authorizationpolicies]
    verbs: [get, list, watch, patch]
  - apiGroups: [security.istio.io]
    resources: [peerauthentications]
    verbs: [get, list, watch, patch]
  - apiGroups: [security.istio.io]
    resources: [requestauthentications]
    verbs: [get, list, watch, patch]
  - apiGroups: [telemetry.istio.io]
    resources: [telemetries]
    verbs: [get, list, watch, patch]
  - apiGroups: [extensions.istio.io]
    resources: [wasmplugins]
    verbs: [get, list, watch, patch]
  - apiGroups: [extensions.istio.io]
    resources: [trafficextensions]
    verbs: [get, list, watch, patch]
  - apiGroups: [networking.istio.io]
    resources: [proxyconfigs]
    verbs: [get, list, watch, patch]
  - apiGroups: [networking.istio.io]
    resources: [destinationrules]
    verbs: [get, list, watch, patch]
  - apiGroups: [networking.istio.io]
    resources: [virtualservices]
    verbs: [get, list, watch, patch]
  - apiGroups: [networking.istio.io]
    resources: [sidecars]
    verbs: [get, list, watch, patch]
  - apiGroups: [networking.istio.io]
    resources: [envoyfilters]
    verbs: [get, list, watch, patch]
  - apiGroups: [networking.istio.io]
    resources: [serviceentries]
    verbs: [get, list, watch, patch]
  - apiGroups: [networking.istio.io]
    resources: [gateways]
    verbs: [get, list, watch]
  - apiGroups: [policy.linkerd.io]
    resources: [servers]
    verbs: [get, list, watch, patch]
  - apiGroups: [k8s.nginx.org]
    resources: [virtualservers]
    verbs: [get, list, watch]
  - apiGroups: [k8s.nginx.org]
    resources: [virtualserverroutes]
    verbs: [get, list, watch]
  - apiGroups: [cilium.io]
    resources: [ciliumnetworkpolicies]
    verbs: [get, list, watch, patch]
  - apiGroups: [cilium.io]
    resources: [ciliumclusterwidenetworkpolicies]
    verbs: [get, list, watch]
  - apiGroups: [cilium.io]
    resources: [ciliumegressgatewaypolicies]
    verbs: [get, list, watch]
  - apiGroups: [cilium.io]
    resources: [ciliumlocalredirectpolicies]
    verbs: [get, list, watch]
  - apiGroups: [cilium.io]
    resources: [tracingpolicies]
    verbs: [get, list, watch]
  - apiGroups: [cilium.io]
    resources: [tracingpoliciesnamespaced]
    verbs: [get, list, watch]
  - apiGroups: [crd.projectcalico.org]
    resources: [networkpolicies]
    verbs: [get, list, watch]
  - apiGroups: [crd.projectcalico.org]
    resources: [globalnetworkpolicies]
    verbs: [get, list, watch]
  - apiGroups: [projectcalico.org]
    resources: [networkpolicies]
    verbs: [get, list, watch]
  - apiGroups: [projectcalico.org]
    resources: [globalnetworkpolicies]
    verbs: [get, list, watch]
  - apiGroups: [crd.antrea.io]
    resources: [networkpolicies]
    verbs: [get, list, watch]
  - apiGroups: [crd.antrea.io]
    resources: [clusternetworkpolicies]
    verbs: [get, list, watch]
  - apiGroups: [crd.antrea.io]
    resources: [groups]
    verbs: [get, list, watch, patch]
  - apiGroups: [crd.antrea.io]
    resources: [clustergroups]
    verbs: [get, list, watch]
  - apiGroups: [crd.antrea.io]
    resources: [egresses]
    verbs: [get, list, watch]
  - apiGroups: [k8s.ovn.org]
    resources: [egressips]
    verbs: [get, list, watch]
  - apiGroups: [policy.networking.k8s.io]
    resources: [adminnetworkpolicies]
    verbs: [get, list, watch]
  - apiGroups: [policy.networking.k8s.io]
    resources: [baselineadminnetworkpolicies]
    verbs: [get, list, watch]
  - apiGroups: [policy.networking.k8s.io]
    resources: [clusternetworkpolicies]
    verbs: [get, list, watch]
  - apiGroups: [inference.networking.k8s.io]
    resources: [inferencepools]
    verbs: [get, list, watch, patch]
  - apiGroups: [inference.networking.x-k8s.io]
    resources: [inferencepools]
    verbs: [get, list, watch, patch]
  - apiGroups: [vpcresources.k8s.aws]
    resources: [securitygrouppolicies]
    verbs: [get, list, watch, patch]
  - apiGroups: [networking.k8s.aws]
    resources: [applicationnetworkpolicies]
    verbs: [get, list, watch, patch]
  - apiGroups: [networking.k8s.aws]
    resources: [clusternetworkpolicies]
    verbs: [get, list, watch]
  - apiGroups: [networking.gke.io]
    resources: [fqdnnetworkpolicies]
    verbs: [get, list, watch, patch]
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [get, list, watch, patch, create]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [get, list, watch, patch, create]
  - apiGroups: [datadoghq.com]
    resources: [datadogpodautoscalers]
    verbs: [get, list, watch, patch, create]
  - apiGroups: [flagger.app]
    resources: [canaries]
    verbs: [get, list, watch]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [get, list, watch]
  - apiGroups: [apps.kruise.io]
    resources: [sidecarsets]
    verbs: [get, list, watch]
  - apiGroups: [apps.kruise.io]
    resources: [podprobemarkers]
    verbs: [get, list, watch]
  - apiGroups: [policy.kruise.io]
    resources: [podunavailablebudgets]
    verbs: [get, list, watch]
  - apiGroups: [apps.kruise.io]
    resources: [workloadspreads]
    verbs: [get, list, watch]
  - apiGroups: [velero.io]
    resources: [schedules]
    verbs: [get, list, watch]
  - apiGroups: [kyverno.io]
    resources: [policyexceptions]
    verbs: [get, list, watch]
---
# Source: reselect/templates/dependent-roles.yaml
# The kinds of DependentRules.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reselect:rules
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {reselect.io/aggregate-to-operator: "true"}
---
# Source: reselect/templates/dependent-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reselect:discovery
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [reselect.io]
    resources: [dependentrules]
    verbs: [list, watch]
  - apiGroups: [reselect.io]
    resources: [dependentrules/status]
    verbs: [patch]
---
# Source: reselect/templates/rbac.yaml
# docs/reference/security.md gives the reason for each rule.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reselect
rules:
  - apiGroups: [reselect.io]
    resources: [selectormigrations]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [reselect.io]
    resources: [selectormigrations/status]
    verbs: [patch]
  - apiGroups: [reselect.io]
    resources: [selectorguards]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets, replicasets, controllerrevisions]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments/finalizers, statefulsets/finalizers, daemonsets/finalizers, replicasets/finalizers]
    verbs: [update]
  - apiGroups: [apps]
    resources: [statefulsets/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [monitoring.coreos.com]
    resources: [podmonitors]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
# Source: reselect/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reselect:webhook
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [reselect]
    verbs: [get, list, watch, patch]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
# Source: reselect/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reselect:view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [reselect.io]
    resources: [selectormigrations, selectorguards]
    verbs: [get, list, watch]
---
# Source: reselect/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reselect:edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [reselect.io]
    resources: [selectormigrations]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [reselect.io]
    resources: [selectorguards]
    verbs: [delete, deletecollection]
---
# Source: reselect/templates/user-roles.yaml
# Like discovery, a rule only describes a kind. `reselect plan` and `--local` need them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reselect:read-rules
rules:
  - apiGroups: [reselect.io]
    resources: [dependentrules]
    verbs: [get, list, watch]
---
# Source: reselect/templates/dependent-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: reselect:catalogue
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reselect:catalogue}
subjects:
  - {kind: ServiceAccount, name: "reselect", namespace: "reselect-system"}
---
# Source: reselect/templates/dependent-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: reselect:rules
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reselect:rules}
subjects:
  - {kind: ServiceAccount, name: "reselect", namespace: "reselect-system"}
---
# Source: reselect/templates/dependent-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: reselect:discovery
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reselect:discovery}
subjects:
  - {kind: ServiceAccount, name: "reselect", namespace: "reselect-system"}

---
# Source: reselect/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: reselect
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reselect}
subjects:
  - {kind: ServiceAccount, name: "reselect", namespace: "reselect-system"}
---
# Source: reselect/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: reselect:webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reselect:webhook}
subjects:
  - {kind: ServiceAccount, name: "reselect", namespace: "reselect-system"}

---
# Source: reselect/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: reselect:read-rules
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "reselect:read-rules"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}

---
# Source: reselect/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: reselect-election
  namespace: "reselect-system"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [reselect]
    verbs: [get, update]
---
# Source: reselect/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: reselect-election
  namespace: "reselect-system"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reselect-election}
subjects:
  - {kind: ServiceAccount, name: "reselect", namespace: "reselect-system"}
---
# Source: reselect/templates/deployment.yaml
apiVersion: v1
kind: Service
metadata:
  name: reselect
  namespace: "reselect-system"
  labels:
    app.kubernetes.io/name: reselect
spec:
  selector:
    app.kubernetes.io/name: reselect
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: admin, port: 8080, targetPort: admin}
---
# Source: reselect/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reselect
  namespace: "reselect-system"
  labels:
    app.kubernetes.io/name: reselect
  annotations:
    # The webhook must never stand in the way of its own repair.
    reselect.io/automatic: disabled
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: reselect
  template:
    metadata:
      labels:
        app.kubernetes.io/name: reselect
    spec:
      serviceAccountName: "reselect"
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: reselect
      containers:
        - name: reselect
          image: "reselect:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --admin-listen=0.0.0.0:8080
            - --leader-election-namespace=reselect-system
            - --log-format=text
            - --network-delay-seconds=6
            - --webhook-listen=0.0.0.0:9443
            - --webhook-configuration=reselect
            - --service-hold-seconds=60
          env:
            - {name: RUST_LOG, value: "warn,reselect=info,kube_client=off"}
          ports:
            - {name: admin, containerPort: 8080}
            - {name: webhook, containerPort: 9443}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
---
# Source: reselect/templates/webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: reselect
  annotations:
    # AKS would otherwise take over each namespaceSelector, and Helm 4 could not upgrade this chart.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: selector.reselect.io
    timeoutSeconds: 30
    rules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments, statefulsets, daemonsets]}
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: reselect, namespace: "reselect-system", port: 443}
    # With the operator down, Kubernetes behaves as it does without it. Only an entry that a pin adds refuses anything then.
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    namespaceSelector:
      matchLabels:
        reselect.io/automatic: enabled
    matchConditions:
      - name: not-from-reselect
        expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'reselect'"
      - name: not-opted-out
        expression: object.metadata.?annotations[?'reselect.io/automatic'].orValue('') != 'disabled'
      - name: selector-changes-or-helm-replaces-or-hand-over-or-shard
        expression: >-
          object.spec.?selector.orValue({}) != oldObject.spec.selector ||
          !has(object.metadata.uid) && object.metadata.?resourceVersion.orValue('') != oldObject.metadata.resourceVersion &&
          has(request.options.fieldManager) && request.options.fieldManager.startsWith('helm') ||
          request.kind.kind == 'StatefulSet' && (object.spec.?serviceName.orValue('') != oldObject.spec.?serviceName.orValue('') ||
          object.spec.?podManagementPolicy.orValue('') != oldObject.spec.?podManagementPolicy.orValue('') ||
          object.spec.?volumeClaimTemplates.orValue([]) != oldObject.spec.?volumeClaimTemplates.orValue([])) ||
          'reselect.io/hold' in oldObject.metadata.?finalizers.orValue([]) && (object.spec.template != oldObject.spec.template ||
          object.metadata.?finalizers.orValue([]) == oldObject.metadata.finalizers) ||
          request.kind.kind == 'Deployment' && object.spec.template != oldObject.spec.template && has(oldObject.metadata.managedFields) &&
          oldObject.spec.selector.?matchLabels.orValue({}).exists(key, !oldObject.metadata.managedFields.exists(entry,
          entry.?fieldsV1[?'f:spec'][?'f:template'][?'f:metadata'][?'f:labels'][?('f:' + key)].hasValue()))
  - name: service.reselect.io
    timeoutSeconds: 30
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [services]}
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: reselect, namespace: "reselect-system", port: 443}
    # With the operator down, Kubernetes behaves as it does without it. Only an entry that a pin adds refuses anything then.
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    namespaceSelector:
      matchLabels:
        reselect.io/automatic: enabled
    matchConditions:
      - name: not-from-reselect
        expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'reselect'"
      - name: not-opted-out
        expression: object.metadata.?annotations[?'reselect.io/automatic'].orValue('') != 'disabled'
      - name: selector-changes-or-is-pinned
        expression: >-
          object.spec.?selector.orValue({}) != oldObject.spec.?selector.orValue({}) ||
          'reselect.io/pin' in oldObject.metadata.?annotations.orValue({}) ||
          oldObject.spec.?selector.orValue({}).exists(key, key.startsWith('reselect.io/hold-'))
  - name: policy.reselect.io
    timeoutSeconds: 30
    rules:
      - {apiGroups: [policy], apiVersions: [v1], operations: [UPDATE], resources: [poddisruptionbudgets]}
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [networkpolicies]}
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: reselect, namespace: "reselect-system", port: 443}
    # With the operator down, Kubernetes behaves as it does without it. Only an entry that a pin adds refuses anything then.
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    namespaceSelector:
      matchLabels:
        reselect.io/automatic: enabled
    matchConditions:
      - name: not-from-reselect
        expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'reselect'"
      - name: not-opted-out
        expression: object.metadata.?annotations[?'reselect.io/automatic'].orValue('') != 'disabled'
      - name: a-selector-may-change-or-is-pinned
        expression: >-
          'reselect.io/pin' in oldObject.metadata.?annotations.orValue({}) ||
          (request.kind.kind == 'NetworkPolicy' ? object.?spec.orValue({}) != oldObject.?spec.orValue({}) :
          object.?spec.?selector.orValue({}) != oldObject.?spec.?selector.orValue({}))
  # The operator adds a copy of this entry for the kinds of DependentRules.
  - name: catalogue.reselect.io
    timeoutSeconds: 30
    rules:
      - {apiGroups: [monitoring.coreos.com], apiVersions: [v1], operations: [UPDATE], resources: [podmonitors]}
      - {apiGroups: [azmonitoring.coreos.com], apiVersions: ["*"], operations: [UPDATE], resources: [podmonitors], scope: Namespaced}
      - {apiGroups: [operator.victoriametrics.com], apiVersions: ["*"], operations: [UPDATE], resources: [vmpodscrapes], scope: Namespaced}
      - {apiGroups: [monitoring.googleapis.com], apiVersions: ["*"], operations: [UPDATE], resources: [podmonitorings], scope: Namespaced}
      - {apiGroups: [security.istio.io], apiVersions: ["*"], operations: [UPDATE], resources: [authorizationpolicies], scope: Namespaced}
      - {apiGroups: [security.istio.io], apiVersions: ["*"], operations: [UPDATE], resources: [peerauthentications], scope: Namespaced}
      - {apiGroups: [security.istio.io], apiVersions: ["*"], operations: [UPDATE], resources: [requestauthentications], scope: Namespaced}
      - {apiGroups: [telemetry.istio.io], apiVersions: ["*"], operations: [UPDATE], resources: [telemetries], scope: Namespaced}
      - {apiGroups: [extensions.istio.io], apiVersions: ["*"], operations: [UPDATE], resources: [wasmplugins], scope: Namespaced}
      - {apiGroups: [extensions.istio.io], apiVersions: ["*"], operations: [UPDATE], resources: [trafficextensions], scope: Namespaced}
      - {apiGroups: [networking.istio.io], apiVersions: ["*"], operations: [UPDATE], resources: [proxyconfigs], scope: Namespaced}
      - {apiGroups: [networking.istio.io], apiVersions: ["*"], operations: [UPDATE], resources: [destinationrules], scope: Namespaced}
      - {apiGroups: [networking.istio.io], apiVersions: ["*"], operations: [UPDATE], resources: [virtualservices], scope: Namespaced}
      - {apiGroups: [networking.istio.io], apiVersions: ["*"], operations: [UPDATE], resources: [sidecars], scope: Namespaced}
      - {apiGroups: [networking.istio.io], apiVersions: ["*"], operations: [UPDATE], resources: [envoyfilters], scope: Namespaced}
      - {apiGroups: [networking.istio.io], apiVersions: ["*"], operations: [UPDATE], resources: [serviceentries], scope: Namespaced}
      - {apiGroups: [policy.linkerd.io], apiVersions: ["*"], operations: [UPDATE], resources: [servers], scope: Namespaced}
      - {apiGroups: [cilium.io], apiVersions: ["*"], operations: [UPDATE], resources: [ciliumnetworkpolicies], scope: Namespaced}
      - {apiGroups: [crd.antrea.io], apiVersions: ["*"], operations: [UPDATE], resources: [groups], scope: Namespaced}
      - {apiGroups: [inference.networking.k8s.io], apiVersions: ["*"], operations: [UPDATE], resources: [inferencepools], scope: Namespaced}
      - {apiGroups: [inference.networking.x-k8s.io], apiVersions: ["*"], operations: [UPDATE], resources: [inferencepools], scope: Namespaced}
      - {apiGroups: [vpcresources.k8s.aws], apiVersions: ["*"], operations: [UPDATE], resources: [securitygrouppolicies], scope: Namespaced}
      - {apiGroups: [networking.k8s.aws], apiVersions: ["*"], operations: [UPDATE], resources: [applicationnetworkpolicies], scope: Namespaced}
      - {apiGroups: [networking.gke.io], apiVersions: ["*"], operations: [UPDATE], resources: [fqdnnetworkpolicies], scope: Namespaced}
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: reselect, namespace: "reselect-system", port: 443}
    # With the operator down, Kubernetes behaves as it does without it. Only an entry that a pin adds refuses anything then.
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    namespaceSelector:
      matchLabels:
        reselect.io/automatic: enabled
    matchConditions:
      - name: not-from-reselect
        expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'reselect'"
      - name: not-opted-out
        expression: object.metadata.?annotations[?'reselect.io/automatic'].orValue('') != 'disabled'
  # For a copy that was saved while its object was pinned.
  - name: copy.reselect.io
    timeoutSeconds: 5
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [services]}
      - {apiGroups: [policy], apiVersions: [v1], operations: [CREATE], resources: [poddisruptionbudgets]}
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [networkpolicies]}
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: reselect, namespace: "reselect-system", port: 443}
    # With the operator down, Kubernetes behaves as it does without it. Only an entry that a pin adds refuses anything then.
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    namespaceSelector:
      matchLabels:
        reselect.io/automatic: enabled
    matchConditions:
      - name: not-from-reselect
        expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'reselect'"
      - name: not-opted-out
        expression: object.metadata.?annotations[?'reselect.io/automatic'].orValue('') != 'disabled'
      - name: says-it-is-pinned
        expression: "'reselect.io/pin' in object.metadata.?annotations.orValue({})"
  # Lets someone who may not edit a custom kind, such as KEDA's, write a migration that leaves it alone.
  - name: migration.reselect.io
    timeoutSeconds: 2
    rules:
      - {apiGroups: [reselect.io], apiVersions: [v1], operations: [CREATE], resources: [selectormigrations]}
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: reselect, namespace: "reselect-system", port: 443}
    failurePolicy: Ignore
    sideEffects: None
    matchConditions:
      - name: not-from-reselect
        expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'reselect'"
      - name: may-not-edit-everything
        expression: "!authorizer.group('*').resource('*').namespace(request.namespace).check('patch').allowed()"
  # Keeps a workload's name free between the old object and the new.
  - name: name.reselect.io
    timeoutSeconds: 2
    rules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments, statefulsets, daemonsets]}
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: reselect, namespace: "reselect-system", port: 443}
    # With the operator down, Kubernetes behaves as it does without it. Only an entry that a pin adds refuses anything then.
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    namespaceSelector:
      matchLabels:
        reselect.io/automatic: enabled
    matchConditions:
      - name: not-from-reselect
        expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'reselect'"
      - name: not-opted-out
        expression: object.metadata.?annotations[?'reselect.io/automatic'].orValue('') != 'disabled'

---
# Source: reselect/templates/admission-policy.yaml
# A migration borrows the operator's rights, so whoever writes one must hold them too.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: reselect
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [reselect.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [selectormigrations, selectormigrations/status]
  matchConditions:
    - name: not-the-operator-or-kubernetes-cleaning-up
      expression: >-
        !(request.userInfo.username in [
        'system:serviceaccount:reselect-system:reselect',
        'system:serviceaccount:kube-system:generic-garbage-collector',
        'system:serviceaccount:kube-system:namespace-controller',
        'system:kube-controller-manager'])
  variables:
    - name: spec
      expression: "request.operation == 'DELETE' ? oldObject.spec : object.spec"
    - name: workloads
      expression: variables.spec.workloadRef.kind.lowerAscii() + 's'
  validations:
    - expression: >-
        ['patch', 'update'].exists(verb, authorizer.group('apps').resource(variables.workloads)
        .namespace(request.namespace).name(variables.spec.workloadRef.name).check(verb).allowed())
      messageExpression: "'this migration takes the right to patch ' + variables.workloads + '/' + variables.spec.workloadRef.name"
      reason: Forbidden
    - expression: >-
        authorizer.group('apps').resource(variables.workloads)
        .namespace(request.namespace).name(variables.spec.workloadRef.name).check('delete').allowed() &&
        authorizer.group('apps').resource(variables.workloads).namespace(request.namespace).check('create').allowed()
      messageExpression: "'this migration takes the rights to delete and create ' + variables.workloads"
      reason: Forbidden
    - expression: >-
        variables.spec.dependentPolicy.services != 'Update' || ['patch', 'update'].exists(verb,
        authorizer.group('').resource('services').namespace(request.namespace).check(verb).allowed())
      message: this migration takes the right to patch services; or set dependentPolicy.services to Block
      reason: Forbidden
    - expression: >-
        variables.spec.dependentPolicy.podDisruptionBudgets != 'Update' || ['patch', 'update'].exists(verb,
        authorizer.group('policy').resource('poddisruptionbudgets').namespace(request.namespace).check(verb).allowed())
      message: this migration takes the right to patch poddisruptionbudgets; or set dependentPolicy.podDisruptionBudgets to Block
      reason: Forbidden
    - expression: >-
        variables.spec.dependentPolicy.autoscalers != 'Update' || ['patch', 'update'].exists(verb,
        authorizer.group('autoscaling').resource('horizontalpodautoscalers').namespace(request.namespace).check(verb).allowed())
      message: this migration takes the right to patch horizontalpodautoscalers; or set dependentPolicy.autoscalers to Block
      reason: Forbidden
    - expression: >-
        variables.spec.dependentPolicy.networkPolicies != 'Update' || ['patch', 'update'].exists(verb,
        authorizer.group('networking.k8s.io').resource('networkpolicies').namespace(request.namespace).check(verb).allowed())
      message: this migration takes the right to patch networkpolicies; or set dependentPolicy.networkPolicies to Block
      reason: Forbidden
    - expression: >-
        variables.spec.dependentPolicy.autoscalers != 'Update' || !has(variables.spec.targets) || size(variables.spec.targets) < 2 ||
        authorizer.group('autoscaling').resource('horizontalpodautoscalers').namespace(request.namespace).check('create').allowed()
      message: a split takes the right to create horizontalpodautoscalers; or set dependentPolicy.autoscalers to Block
      reason: Forbidden
    - expression: >-
        variables.spec.?statefulSet.?existingClaims.orValue('Keep') != 'Update' || ['patch', 'update'].exists(verb,
        authorizer.group('').resource('persistentvolumeclaims').namespace(request.namespace).check(verb).allowed())
      message: this migration takes the right to patch persistentvolumeclaims; or set statefulSet.existingClaims to Keep
      reason: Forbidden
    - expression: >-
        variables.spec.orphanPolicy == 'Retain' ||
        authorizer.group('').resource('pods').namespace(request.namespace).check('delete').allowed() &&
        authorizer.group('apps').resource('replicasets').namespace(request.namespace).check('delete').allowed()
      message: this migration takes the right to delete pods and replicasets; or set orphanPolicy to Retain
      reason: Forbidden
---
# Source: reselect/templates/dependent-policy.yaml
# Whoever writes a migration must be allowed to edit each custom kind that it may edit. With the kind's CRD as
# the parameter, only installed kinds count, and each has a cost limit of its own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: reselect.catalogue
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition}
  matchConstraints:
    resourceRules:
      - {apiGroups: [reselect.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [selectormigrations]}
  matchConditions:
    - name: not-the-operator-or-kubernetes-cleaning-up
      expression: >-
        !(request.userInfo.username in [
        'system:serviceaccount:reselect-system:reselect',
        'system:serviceaccount:kube-system:generic-garbage-collector',
        'system:serviceaccount:kube-system:namespace-controller',
        'system:kube-controller-manager'])
  variables:
    - {name: group, expression: params.spec.group}
    - {name: resource, expression: params.spec.names.plural}
    - name: entry
      expression: >-
        {"applicationnetworkpolicies.networking.k8s.aws":"others","authorizationpolicies.security.istio.io":"others","ciliumnetworkpolicies.cilium.io":"others","datadogpodautoscalers.datadoghq.com":"autoscalers","destinationrules.networking.istio.io":"others","envoyfilters.networking.istio.io":"others","fqdnnetworkpolicies.networking.gke.io":"others","groups.crd.antrea.io":"others","inferencepools.inference.networking.k8s.io":"others","inferencepools.inference.networking.x-k8s.io":"others","peerauthentications.security.istio.io":"others","podmonitorings.monitoring.googleapis.com":"monitors","podmonitors.azmonitoring.coreos.com":"monitors","proxyconfigs.networking.istio.io":"others","requestauthentications.security.istio.io":"others","scaledobjects.keda.sh":"autoscalers","securitygrouppolicies.vpcresources.k8s.aws":"others","servers.policy.linkerd.io":"others","serviceentries.networking.istio.io":"others","sidecars.networking.istio.io":"others","telemetries.telemetry.istio.io":"others","trafficextensions.extensions.istio.io":"others","verticalpodautoscalers.autoscaling.k8s.io":"autoscalers","virtualservices.networking.istio.io":"others","vmpodscrapes.operator.victoriametrics.com":"monitors","wasmplugins.extensions.istio.io":"others"}[params.metadata.name]
    # No scaler of the catalogue has a selector.
    - {name: selects, expression: "false"}
    - name: name
      expression: variables.resource + '.' + variables.group
    - name: scales
      expression: variables.entry == 'autoscalers'
    - name: edits
      expression: >-
        object.spec.dependentPolicy.?kinds[?variables.name].orValue(object.spec.dependentPolicy[variables.entry]) == 'Update' &&
        (!variables.scales || variables.selects || has(object.spec.targets) || has(object.spec.mergeFrom) ||
        object.spec.workloadRef.kind == 'Deployment' && object.spec.?strategy.?type.orValue('') != 'InPlace')
  validations:
    - expression: >-
        !variables.edits || ['patch', 'update'].exists(verb,
        authorizer.group(variables.group).resource(variables.resource).namespace(request.namespace).check(verb).allowed())
      messageExpression: >-
        'this migration takes the right to patch ' + variables.name + '; or give that name the value Block in dependentPolicy.kinds'
      reason: Forbidden
    - expression: >-
        !variables.edits || !variables.scales || size(object.spec.?targets.orValue([])) < 2 && !has(object.spec.mergeFrom) ||
        authorizer.group(variables.group).resource(variables.resource).namespace(request.namespace).check('create').allowed()
      messageExpression: >-
        'a split or merge takes the right to create ' + variables.name + '; or give that name the value Block in dependentPolicy.kinds'
      reason: Forbidden
---
# Source: reselect/templates/dependent-policy.yaml
# The same for the kinds of DependentRules. With Fail, it would refuse everyone while their CRD is new or missing.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: reselect.rules
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: reselect.io/v1, kind: DependentRule}
  matchConstraints:
    resourceRules:
      - {apiGroups: [reselect.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [selectormigrations]}
  matchConditions:
    - name: not-the-operator-or-kubernetes-cleaning-up
      expression: >-
        !(request.userInfo.username in [
        'system:serviceaccount:reselect-system:reselect',
        'system:serviceaccount:kube-system:generic-garbage-collector',
        'system:serviceaccount:kube-system:namespace-controller',
        'system:kube-controller-manager'])
    - name: may-follow
      expression: params.spec.handling == 'Follow'
    - name: in-force
      expression: "!params.?status.?conditions.orValue([]).exists(c, c.reason in ['KindNotInstalled', 'Invalid'])"
  variables:
    - {name: group, expression: params.spec.group}
    # Until the operator has said, a wrong guess refuses more people, not fewer.
    - name: resource
      expression: params.?status.?resource.orValue(params.spec.kind.lowerAscii() + 's')
    - {name: entry, expression: params.spec.policy}
    - {name: selects, expression: has(params.spec.selectors)}
    - name: name
      expression: variables.resource + '.' + variables.group
    - name: scales
      expression: variables.entry == 'autoscalers'
    - name: edits
      expression: >-
        object.spec.dependentPolicy.?kinds[?variables.name].orValue(object.spec.dependentPolicy[variables.entry]) == 'Update' &&
        (!variables.scales || variables.selects || has(object.spec.targets) || has(object.spec.mergeFrom) ||
        object.spec.workloadRef.kind == 'Deployment' && object.spec.?strategy.?type.orValue('') != 'InPlace')
  validations:
    - expression: >-
        !variables.edits || ['patch', 'update'].exists(verb,
        authorizer.group(variables.group).resource(variables.resource).namespace(request.namespace).check(verb).allowed())
      messageExpression: >-
        'this migration takes the right to patch ' + variables.name + '; or give that name the value Block in dependentPolicy.kinds'
      reason: Forbidden
    - expression: >-
        !variables.edits || !variables.scales || size(object.spec.?targets.orValue([])) < 2 && !has(object.spec.mergeFrom) ||
        authorizer.group(variables.group).resource(variables.resource).namespace(request.namespace).check('create').allowed()
      messageExpression: >-
        'a split or merge takes the right to create ' + variables.name + '; or give that name the value Block in dependentPolicy.kinds'
      reason: Forbidden
---
# Source: reselect/templates/guard-policy.yaml
# Refuses a write that would take a Service, budget or policy off a migration's pods. It sees no pods, so
# it goes by the labels in the migration's status.guard, and it needs no running operator.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: reselect.guard
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: reselect.io/v1, kind: SelectorMigration}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [services]}
      - {apiGroups: [policy], apiVersions: [v1], operations: [UPDATE], resources: [poddisruptionbudgets]}
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [networkpolicies]}
  matchConditions:
    - name: guarded
      expression: oldObject.metadata.uid in params.?status.?guard.?dependents.orValue([])
    - name: not-from-reselect
      expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'reselect'"
    - name: not-opted-out
      expression: object.metadata.?annotations[?'reselect.io/automatic'].orValue('') != 'disabled'
  variables:
    - name: guard
      expression: params.status.guard
    # The old pods, the new pods, and a mixture. An apply merges selectors, and so can make one that has neither.
    - name: cases
      expression: >-
        [dyn([[variables.guard.oldLabels]]), dyn([variables.guard.newLabels]),
        dyn([dyn([variables.guard.oldLabels]), dyn(variables.guard.newLabels)])]
    # For the old object and the new: its selectors of this namespace's pods, in groups.
    - name: selectors
      expression: >-
        [dyn(oldObject).spec, dyn(object).spec].map(spec,
        request.kind.kind == 'Service' ? dyn([has(spec.selector) ? [{'matchLabels': spec.selector}] : []]) :
        request.kind.kind == 'PodDisruptionBudget' ? dyn([has(spec.selector) ? [spec.selector] : []]) :
        dyn([dyn([spec.?podSelector.orValue({})])] +
        (spec.?ingress.orValue([]).map(rule, rule.?from.orValue([])) + spec.?egress.orValue([]).map(rule, rule.?to.orValue([])))
        .map(peers, dyn(peers.filter(peer, has(peer.podSelector) && (!has(peer.namespaceSelector) ||
        peer.namespaceSelector.?matchLabels[?'kubernetes.io/metadata.name'].orValue('') == request.namespace))
        .map(peer, peer.podSelector)))))
    # In place of each selector, for each case: whether each of its terms holds for one of the case's sides.
    # A side is a list of pods' labels, and a term must hold for them all.
    - name: coverage
      expression: >-
        variables.selectors.map(groups, groups.map(group, group.map(selector,
        variables.cases.map(sides,
        selector.?matchLabels.orValue({}).all(key,
        key.startsWith('reselect.io/') || key in variables.guard.otherKeys ||
        sides.exists(side, side.all(labels, key in labels && labels[key] == selector.matchLabels[key]))) &&
        selector.?matchExpressions.orValue([]).all(term,
        term.key.startsWith('reselect.io/') || term.key in variables.guard.otherKeys ||
        sides.exists(side, side.all(labels, (term.operator in ['In', 'Exists']) ==
        (term.key in labels && (!has(term.values) || labels[term.key] in term.values)))))))))
    # The webhook shows a dry run as it was sent, and pins the real write.
    - name: willBePinned
      expression: >-
        true && request.dryRun == true &&
        has(namespaceObject.metadata.labels) && 'reselect.io/automatic' in namespaceObject.metadata.labels &&
        namespaceObject.metadata.labels['reselect.io/automatic'] == 'enabled'
    - name: workload
      expression: params.spec.workloadRef.kind + ' ' + params.spec.workloadRef.name
  validations:
    - expression: >-
        variables.guard.pods == 'Old' || variables.willBePinned || !(
        ([0] + variables.coverage[1].map(group, size(group.filter(covers, covers[1])))).sum() <
        ([0] + variables.coverage[0].map(group, size(group.filter(covers, covers[1])))).sum() &&
        ([0] + variables.coverage[1].map(group, size(group.filter(covers, !covers[1] && covers[2])))).sum() >
        ([0] + variables.coverage[0].map(group, size(group.filter(covers, !covers[1] && covers[2])))).sum())
      messageExpression: >-
        'this selector names labels that SelectorMigration ' + params.metadata.name + ' takes off the pods of ' +
        variables.workload + ', so it would lose them. Write it with the new labels. To go back, ' +
        (variables.guard.pods == 'New' ? 'migrate the workload back first' : 'abort the migration first') +
        '. To skip this check, annotate this object with reselect.io/automatic=disabled'
      reason: Forbidden
    - expression: >-
        variables.guard.pods == 'New' || variables.willBePinned || !(
        ([0] + variables.coverage[1].map(group, size(group.filter(covers, covers[0])))).sum() <
        ([0] + variables.coverage[0].map(group, size(group.filter(covers, covers[0])))).sum() &&
        ([0] + variables.coverage[1].map(group, size(group.filter(covers, !covers[0] && covers[2])))).sum() >
        ([0] + variables.coverage[0].map(group, size(group.filter(covers, !covers[0] && covers[2])))).sum())
      messageExpression: >-
        'this selector names labels that SelectorMigration ' + params.metadata.name + ' has yet to give all the pods of ' +
        variables.workload + ', so it would lose them. Try again when the migration is complete' +
        '. To skip this check, annotate this object with reselect.io/automatic=disabled'
      reason: Forbidden
---
# Source: reselect/templates/hand-over-policy.yaml
# A held workload is already deleted, so deleting it again would succeed, leave no mark, and be
# undone by the swap. Refusing tells the client to try again.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: reselect.hand-over
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [DELETE], resources: [deployments, statefulsets, daemonsets]}
  matchConditions:
    - name: not-the-operator-or-kubernetes-cleaning-up
      expression: >-
        !(request.userInfo.username in [
        'system:serviceaccount:reselect-system:reselect',
        'system:serviceaccount:kube-system:generic-garbage-collector',
        'system:serviceaccount:kube-system:namespace-controller',
        'system:kube-controller-manager'])
  validations:
    - expression: >-
        !has(oldObject.metadata.deletionTimestamp) || !('reselect.io/hold' in oldObject.metadata.?finalizers.orValue([]))
      message: >-
        a SelectorMigration holds this workload and may create it again; delete it once `kubectl get selmig` shows that the migration has ended
      reason: Forbidden
---
# Source: reselect/templates/hand-over-policy.yaml
# With its migration gone, nothing would create a held workload again. A stalled one may be finished by hand.
# The step that deletes the workload comes before `handOverTime` is set.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: reselect.finish
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [reselect.io], apiVersions: [v1], operations: [UPDATE], resources: [selectormigrations]}
  matchConditions:
    - name: takes-the-finalizer-off
      expression: >-
        'reselect.io/finish' in oldObject.metadata.?finalizers.orValue([]) &&
        !('reselect.io/finish' in object.metadata.?finalizers.orValue([]))
    - name: not-from-reselect
      expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'reselect'"
  validations:
    - expression: >-
        !oldObject.?status.?handOverTime.hasValue() && !oldObject.?status.?step.orValue('').startsWith('Hold') ||
        has(oldObject.status.completionTime) ||
        oldObject.status.?conditions.orValue([]).exists(condition, condition.type == 'Stalled' && condition.status == 'True') ||
        has(namespaceObject.metadata.deletionTimestamp)
      messageExpression: >-
        'SelectorMigration ' + request.name + ' is replacing ' + oldObject.spec.workloadRef.kind + ' ' + oldObject.spec.workloadRef.name +
        ', which could be left deleted. Wait for it to end; if the operator is down, run `reselect resume ' + request.name +
        ' -n ' + request.namespace + ' --local`'
      reason: Forbidden
---
# Source: reselect/templates/merge-policy.yaml
# Whoever writes a merge must hold on every source the rights that it takes on the first.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: reselect.merge
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [reselect.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [selectormigrations, selectormigrations/status]
  matchConditions:
    - name: not-the-operator-or-kubernetes-cleaning-up
      expression: >-
        !(request.userInfo.username in [
        'system:serviceaccount:reselect-system:reselect',
        'system:serviceaccount:kube-system:generic-garbage-collector',
        'system:serviceaccount:kube-system:namespace-controller',
        'system:kube-controller-manager'])
    - name: merges
      expression: "(request.operation == 'DELETE' ? oldObject : object).spec.?mergeFrom.hasValue()"
  variables:
    - name: spec
      expression: "request.operation == 'DELETE' ? oldObject.spec : object.spec"
    - name: mayAll
      expression: >-
        ['patch', 'delete'].all(verb, authorizer.group('apps').resource('deployments').namespace(request.namespace).check(verb).allowed())
  validations:
    - expression: size(variables.spec.mergeFrom) <= 10 || variables.mayAll
      message: with more than 10 names in mergeFrom, this migration takes the rights to patch and delete any deployment of the namespace
      reason: Forbidden
    - expression: >-
        size(variables.spec.mergeFrom) <= 0 || variables.mayAll || ['patch', 'delete'].all(verb,
        authorizer.group('apps').resource('deployments').namespace(request.namespace).name(variables.spec.mergeFrom[0]).check(verb).allowed())
      messageExpression: "'this migration takes the rights to patch and delete deployments/' + variables.spec.mergeFrom[0]"
      reason: Forbidden
    - expression: >-
        size(variables.spec.mergeFrom) <= 1 || variables.mayAll || ['patch', 'delete'].all(verb,
        authorizer.group('apps').resource('deployments').namespace(request.namespace).name(variables.spec.mergeFrom[1]).check(verb).allowed())
      messageExpression: "'this migration takes the rights to patch and delete deployments/' + variables.spec.mergeFrom[1]"
      reason: Forbidden
    - expression: >-
        size(variables.spec.mergeFrom) <= 2 || variables.mayAll || ['patch', 'delete'].all(verb,
        authorizer.group('apps').resource('deployments').namespace(request.namespace).name(variables.spec.mergeFrom[2]).check(verb).allowed())
      messageExpression: "'this migration takes the rights to patch and delete deployments/' + variables.spec.mergeFrom[2]"
      reason: Forbidden
    - expression: >-
        size(variables.spec.mergeFrom) <= 3 || variables.mayAll || ['patch', 'delete'].all(verb,
        authorizer.group('apps').resource('deployments').namespace(request.namespace).name(variables.spec.mergeFrom[3]).check(verb).allowed())
      messageExpression: "'this migration takes the rights to patch and delete deployments/' + variables.spec.mergeFrom[3]"
      reason: Forbidden
    - expression: >-
        size(variables.spec.mergeFrom) <= 4 || variables.mayAll || ['patch', 'delete'].all(verb,
        authorizer.group('apps').resource('deployments').namespace(request.namespace).name(variables.spec.mergeFrom[4]).check(verb).allowed())
      messageExpression: "'this migration takes the rights to patch and delete deployments/' + variables.spec.mergeFrom[4]"
      reason: Forbidden
    - expression: >-
        size(variables.spec.mergeFrom) <= 5 || variables.mayAll || ['patch', 'delete'].all(verb,
        authorizer.group('apps').resource('deployments').namespace(request.namespace).name(variables.spec.mergeFrom[5]).check(verb).allowed())
      messageExpression: "'this migration takes the rights to patch and delete deployments/' + variables.spec.mergeFrom[5]"
      reason: Forbidden
    - expression: >-
        size(variables.spec.mergeFrom) <= 6 || variables.mayAll || ['patch', 'delete'].all(verb,
        authorizer.group('apps').resource('deployments').namespace(request.namespace).name(variables.spec.mergeFrom[6]).check(verb).allowed())
      messageExpression: "'this migration takes the rights to patch and delete deployments/' + variables.spec.mergeFrom[6]"
      reason: Forbidden
    - expression: >-
        size(variables.spec.mergeFrom) <= 7 || variables.mayAll || ['patch', 'delete'].all(verb,
        authorizer.group('apps').resource('deployments').namespace(request.namespace).name(variables.spec.mergeFrom[7]).check(verb).allowed())
      messageExpression: "'this migration takes the rights to patch and delete deployments/' + variables.spec.mergeFrom[7]"
      reason: Forbidden
    - expression: >-
        size(variables.spec.mergeFrom) <= 8 || variables.mayAll || ['patch', 'delete'].all(verb,
        authorizer.group('apps').resource('deployments').namespace(request.namespace).name(variables.spec.mergeFrom[8]).check(verb).allowed())
      messageExpression: "'this migration takes the rights to patch and delete deployments/' + variables.spec.mergeFrom[8]"
      reason: Forbidden
    - expression: >-
        size(variables.spec.mergeFrom) <= 9 || variables.mayAll || ['patch', 'delete'].all(verb,
        authorizer.group('apps').resource('deployments').namespace(request.namespace).name(variables.spec.mergeFrom[9]).check(verb).allowed())
      messageExpression: "'this migration takes the rights to patch and delete deployments/' + variables.spec.mergeFrom[9]"
      reason: Forbidden
    - expression: >-
        variables.spec.dependentPolicy.autoscalers != 'Update' || ['create', 'delete'].all(verb,
        authorizer.group('autoscaling').resource('horizontalpodautoscalers').namespace(request.namespace).check(verb).allowed())
      message: a merge takes the rights to create and delete horizontalpodautoscalers; or set dependentPolicy.autoscalers to Block
      reason: Forbidden
---
# Source: reselect/templates/name-policy.yaml
# The swap frees a workload's name before it takes it again. A tool that heals the old manifest just then
# would start pods with the old labels, which their Services, budgets and policies have left.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: reselect.name
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: reselect.io/v1, kind: SelectorMigration}
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments, statefulsets, daemonsets]}
  matchConditions:
    - name: not-the-operator-or-kubernetes-cleaning-up
      expression: >-
        !(request.userInfo.username in [
        'system:serviceaccount:reselect-system:reselect',
        'system:serviceaccount:kube-system:generic-garbage-collector',
        'system:serviceaccount:kube-system:namespace-controller',
        'system:kube-controller-manager'])
    - name: a-source-past-its-hold
      expression: >-
        params.?status.?handOverTime.hasValue() && !has(params.status.completionTime) &&
        request.kind.kind == params.spec.workloadRef.kind &&
        (object.metadata.name == params.spec.workloadRef.name || object.metadata.name in params.spec.?mergeFrom.orValue([]))
  variables:
    - name: labels
      expression: object.spec.template.?metadata.?labels.orValue({})
  validations:
    - expression: >-
        params.status.plan.targets.exists(target, target.name == object.metadata.name &&
        target.?setLabels.orValue({}).all(key, key in variables.labels && variables.labels[key] == target.setLabels[key]) &&
        target.?removeLabels.orValue([]).all(key, !(key in variables.labels)))
      messageExpression: >-
        'SelectorMigration ' + params.metadata.name + ' is replacing ' + request.kind.kind + ' ' + object.metadata.name +
        '. Use the names and labels in its status.plan, or try again when it has ended'
      reason: Forbidden
---
# Source: reselect/templates/rollback-policy.yaml
# Refuses a write that would take a Service, budget or policy back to labels that a migrated workload no longer
# has. It goes by the workload's SelectorGuard, and needs no running operator.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: reselect.rollback
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: reselect.io/v1, kind: SelectorGuard}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [services]}
      - {apiGroups: [policy], apiVersions: [v1], operations: [UPDATE], resources: [poddisruptionbudgets]}
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [networkpolicies]}
  matchConditions:
    - name: guarded
      expression: oldObject.metadata.uid in params.spec.dependents
    - name: not-from-reselect
      expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'reselect'"
    - name: not-opted-out
      expression: object.metadata.?annotations[?'reselect.io/automatic'].orValue('') != 'disabled'
    # Refused here, it would delete the workload all the same, and create nothing until its next try.
    - name: not-from-a-tool-that-takes-the-workload-back
      expression: >-
        !has(request.options.fieldManager) || !(params.spec.?exemptWriter.orValue('') in [string(request.options.fieldManager),
        string(request.options.fieldManager) + ' ' + object.metadata.?labels[?'kustomize.toolkit.fluxcd.io/namespace'].orValue('') +
        '/' + object.metadata.?labels[?'kustomize.toolkit.fluxcd.io/name'].orValue('')])
  variables:
    - name: guard
      expression: params.spec
    - name: retired
      expression: variables.guard.retired.filter(old, !has(old.inUseBy)).map(old, dyn([old.labels]))
    # The old pods, the present ones, a mixture, and what an ordinary rollout can make of the present ones.
    - name: cases
      expression: >-
        [dyn(variables.retired), dyn([variables.guard.labels]), dyn(variables.retired + [dyn(variables.guard.labels)]),
        dyn(variables.guard.reachable.map(labels, dyn([labels])) + [dyn(variables.guard.labels)])]
    # For the old object and the new: its selectors of this namespace's pods, in groups.
    - name: selectors
      expression: >-
        [dyn(oldObject).spec, dyn(object).spec].map(spec,
        request.kind.kind == 'Service' ? dyn([has(spec.selector) ? [{'matchLabels': spec.selector}] : []]) :
        request.kind.kind == 'PodDisruptionBudget' ? dyn([has(spec.selector) ? [spec.selector] : []]) :
        dyn([dyn([spec.?podSelector.orValue({})])] +
        (spec.?ingress.orValue([]).map(rule, rule.?from.orValue([])) + spec.?egress.orValue([]).map(rule, rule.?to.orValue([])))
        .map(peers, dyn(peers.filter(peer, has(peer.podSelector) && (!has(peer.namespaceSelector) ||
        peer.namespaceSelector.?matchLabels[?'kubernetes.io/metadata.name'].orValue('') == request.namespace))
        .map(peer, peer.podSelector)))))
    # In place of each selector, for each case: whether each of its terms holds for one of the case's sides.
    # A side is a list of pods' labels, and a term must hold for them all.
    - name: coverage
      expression: >-
        variables.selectors.map(groups, groups.map(group, group.map(selector,
        variables.cases.map(sides,
        selector.?matchLabels.orValue({}).all(key,
        key.startsWith('reselect.io/') || key in variables.guard.otherKeys ||
        sides.exists(side, side.all(labels, key in labels && labels[key] == selector.matchLabels[key]))) &&
        selector.?matchExpressions.orValue([]).all(term,
        term.key.startsWith('reselect.io/') || term.key in variables.guard.otherKeys ||
        sides.exists(side, side.all(labels, (term.operator in ['In', 'Exists']) ==
        (term.key in labels && (!has(term.values) || labels[term.key] in term.values)))))))))
    # The webhook shows a dry run as it was sent, and pins the real write.
    - name: willBePinned
      expression: >-
        true && request.dryRun == true &&
        has(namespaceObject.metadata.labels) && 'reselect.io/automatic' in namespaceObject.metadata.labels &&
        namespaceObject.metadata.labels['reselect.io/automatic'] == 'enabled'
  validations:
    - expression: >-
        variables.willBePinned || !(
        ([0] + variables.coverage[1].map(group, size(group.filter(covers, covers[1])))).sum() <
        ([0] + variables.coverage[0].map(group, size(group.filter(covers, covers[1])))).sum() &&
        ([0] + variables.coverage[1].map(group, size(group.filter(covers, !covers[1] && covers[2] && (covers[0] || !covers[3]))))).sum() >
        ([0] + variables.coverage[0].map(group, size(group.filter(covers, !covers[1] && covers[2] && (covers[0] || !covers[3]))))).sum())
      messageExpression: >-
        'this selector names labels that the pods of ' + params.spec.kind + ' ' + params.spec.workloads[0] +
        ' had before SelectorMigration ' + params.spec.migration + ', so it would lose them. ' +
        'To go back, migrate the workload back first: ' + params.spec.wayBack +
        '. To skip this check, annotate this object with reselect.io/automatic=disabled'
      reason: Forbidden
---
# Source: reselect/templates/rollback-policy.yaml
# Few users may read policies. This one lets the command line learn from a dry run that the one above is here.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: reselect.probe
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [reselect.io], apiVersions: [v1], operations: [CREATE], resources: [selectormigrations]}
  validations:
    - expression: "request.dryRun != true || !object.metadata.?annotations[?'reselect.io/guard-probe'].hasValue()"
      message: "reselect.io/guard-probe: the guard is installed"
---
# Source: reselect/templates/admission-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect
spec:
  policyName: reselect
  validationActions: [Deny]

---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.applicationnetworkpolicies.networking.k8s.aws
spec:
  policyName: reselect.catalogue
  paramRef: {name: applicationnetworkpolicies.networking.k8s.aws, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.authorizationpolicies.security.istio.io
spec:
  policyName: reselect.catalogue
  paramRef: {name: authorizationpolicies.security.istio.io, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.ciliumnetworkpolicies.cilium.io
spec:
  policyName: reselect.catalogue
  paramRef: {name: ciliumnetworkpolicies.cilium.io, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.datadogpodautoscalers.datadoghq.com
spec:
  policyName: reselect.catalogue
  paramRef: {name: datadogpodautoscalers.datadoghq.com, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.destinationrules.networking.istio.io
spec:
  policyName: reselect.catalogue
  paramRef: {name: destinationrules.networking.istio.io, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.envoyfilters.networking.istio.io
spec:
  policyName: reselect.catalogue
  paramRef: {name: envoyfilters.networking.istio.io, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.fqdnnetworkpolicies.networking.gke.io
spec:
  policyName: reselect.catalogue
  paramRef: {name: fqdnnetworkpolicies.networking.gke.io, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.groups.crd.antrea.io
spec:
  policyName: reselect.catalogue
  paramRef: {name: groups.crd.antrea.io, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.inferencepools.inference.networking.k8s.io
spec:
  policyName: reselect.catalogue
  paramRef: {name: inferencepools.inference.networking.k8s.io, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.inferencepools.inference.networking.x-k8s.io
spec:
  policyName: reselect.catalogue
  paramRef: {name: inferencepools.inference.networking.x-k8s.io, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.peerauthentications.security.istio.io
spec:
  policyName: reselect.catalogue
  paramRef: {name: peerauthentications.security.istio.io, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.podmonitorings.monitoring.googleapis.com
spec:
  policyName: reselect.catalogue
  paramRef: {name: podmonitorings.monitoring.googleapis.com, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.podmonitors.azmonitoring.coreos.com
spec:
  policyName: reselect.catalogue
  paramRef: {name: podmonitors.azmonitoring.coreos.com, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.proxyconfigs.networking.istio.io
spec:
  policyName: reselect.catalogue
  paramRef: {name: proxyconfigs.networking.istio.io, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.requestauthentications.security.istio.io
spec:
  policyName: reselect.catalogue
  paramRef: {name: requestauthentications.security.istio.io, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.scaledobjects.keda.sh
spec:
  policyName: reselect.catalogue
  paramRef: {name: scaledobjects.keda.sh, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.securitygrouppolicies.vpcresources.k8s.aws
spec:
  policyName: reselect.catalogue
  paramRef: {name: securitygrouppolicies.vpcresources.k8s.aws, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.servers.policy.linkerd.io
spec:
  policyName: reselect.catalogue
  paramRef: {name: servers.policy.linkerd.io, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.serviceentries.networking.istio.io
spec:
  policyName: reselect.catalogue
  paramRef: {name: serviceentries.networking.istio.io, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.sidecars.networking.istio.io
spec:
  policyName: reselect.catalogue
  paramRef: {name: sidecars.networking.istio.io, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.telemetries.telemetry.istio.io
spec:
  policyName: reselect.catalogue
  paramRef: {name: telemetries.telemetry.istio.io, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.trafficextensions.extensions.istio.io
spec:
  policyName: reselect.catalogue
  paramRef: {name: trafficextensions.extensions.istio.io, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.verticalpodautoscalers.autoscaling.k8s.io
spec:
  policyName: reselect.catalogue
  paramRef: {name: verticalpodautoscalers.autoscaling.k8s.io, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.virtualservices.networking.istio.io
spec:
  policyName: reselect.catalogue
  paramRef: {name: virtualservices.networking.istio.io, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.vmpodscrapes.operator.victoriametrics.com
spec:
  policyName: reselect.catalogue
  paramRef: {name: vmpodscrapes.operator.victoriametrics.com, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.wasmplugins.extensions.istio.io
spec:
  policyName: reselect.catalogue
  paramRef: {name: wasmplugins.extensions.istio.io, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/dependent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.rules
spec:
  policyName: reselect.rules
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]

---
# Source: reselect/templates/guard-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.guard
spec:
  policyName: reselect.guard
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]

---
# Source: reselect/templates/hand-over-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.hand-over
spec:
  policyName: reselect.hand-over
  validationActions: [Deny]
---
# Source: reselect/templates/hand-over-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.finish
spec:
  policyName: reselect.finish
  validationActions: [Deny]

---
# Source: reselect/templates/merge-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.merge
spec:
  policyName: reselect.merge
  validationActions: [Deny]

---
# Source: reselect/templates/name-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.name
spec:
  policyName: reselect.name
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]

---
# Source: reselect/templates/rollback-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.rollback
spec:
  policyName: reselect.rollback
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: reselect/templates/rollback-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reselect.probe
spec:
  policyName: reselect.probe
  validationActions: [Deny]
