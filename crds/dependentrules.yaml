apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
        description: >-
          Teaches reselect a kind that selects pods or names a workload, so that it
          blocks a migration or follows.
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
                description: "Follow: it is edited if the policy says Update. Block: it is never edited. Warn: only `reselect plan` looks at it. Immutable."
                enum:
                - Warn
                - Follow
                - Block
                type: string
              keys:
                description: How its selectors spell their keys, if not as the pods do.
                nullable: true
                properties:
                  foreign:
                    default: []
                    description: >-
                      The starts of other keys that are no pod labels. Their terms are kept, and
                      taken to hold.
                    items:
                      type: string
                    type: array
                  namespace:
                    description: The key that stands for the pod's namespace.
                    nullable: true
                    type: string
                  namespaceLabels:
                    description: The start of the keys that stand for its namespace's labels.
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
                description: The kind, or * for each kind of the group if the rule only warns. Immutable.
                maxLength: 63
                pattern: ^([A-Z][A-Za-z0-9]*|[*])$
                type: string
              policy:
                default: others
                description: The entry of a migration's dependentPolicy that applies. Immutable.
                enum:
                - services
                - podDisruptionBudgets
                - autoscalers
                - monitors
                - networkPolicies
                - others
                type: string
              references:
                description: The fields that name a workload, each an object with a name and a kind.
                items:
                  properties:
                    annotation:
                      description: For ByAnnotation.
                      maxLength: 317
                      nullable: true
                      type: string
                    freeze:
                      description: "How to keep it from scaling during a roll, rename or split: ByName points it at a missing name, and ByAnnotation sets that to true."
                      enum:
                      - ByName
                      - ByAnnotation
                      - null
                      nullable: true
                      type: string
                    least:
                      description: The path of its fewest replicas, which a split divides.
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
                      description: An annotation under which it scales even so. It blocks.
                      maxLength: 317
                      nullable: true
                      type: string
                    path:
                      description: Such as spec.scaleTargetRef.
                      maxLength: 256
                      pattern: ^[A-Za-z_][-A-Za-z0-9_]*(\[\])?([.][A-Za-z_][-A-Za-z0-9_]*(\[\])?)*$
                      type: string
                    unique:
                      description: >-
                        The path of a field that no two objects can share, which a split's copies leave
                        out.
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
                      description: >-
                        Whether the items of its last list are peers, so that a pod needs only one of
                        them.
                      type: boolean
                    format:
                      description: "Map, LabelSelector, or Expression: a text that blocks if it names a key that changes."
                      enum:
                      - Map
                      - LabelSelector
                      - Expression
                      type: string
                    grants:
                      description: >-
                        The path of what it gives the pods, such as ports. An update that changes all
                        of that is no change of selector.
                      maxLength: 256
                      nullable: true
                      pattern: ^[A-Za-z_][-A-Za-z0-9_]*(\[\])?([.][A-Za-z_][-A-Za-z0-9_]*(\[\])?)*$
                      type: string
                    host:
                      description: The path of the DNS name of the Service among whose pods it picks.
                      maxLength: 256
                      nullable: true
                      pattern: ^[A-Za-z_][-A-Za-z0-9_]*(\[\])?([.][A-Za-z_][-A-Za-z0-9_]*(\[\])?)*$
                      type: string
                    namespaceNames:
                      description: "The path of their names: one name, a list, or an object with any and matchNames."
                      maxLength: 256
                      nullable: true
                      pattern: ^[A-Za-z_][-A-Za-z0-9_]*(\[\])?([.][A-Za-z_][-A-Za-z0-9_]*(\[\])?)*$
                      type: string
                    namespaceSelector:
                      description: The path of a selector of the namespaces that it reaches instead.
                      maxLength: 256
                      nullable: true
                      pattern: ^[A-Za-z_][-A-Za-z0-9_]*(\[\])?([.][A-Za-z_][-A-Za-z0-9_]*(\[\])?)*$
                      type: string
                    path:
                      description: Such as spec.checks[].pods, where [] is each item of a list.
                      maxLength: 256
                      pattern: ^[A-Za-z_][-A-Za-z0-9_]*(\[\])?([.][A-Za-z_][-A-Za-z0-9_]*(\[\])?)*$
                      type: string
                    reach:
                      default: Namespace
                      description: "Namespace: its object's own, or all for a cluster-scoped object. Cluster: all. Callers: all, but it may be edited while only its own namespace has such pods."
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
              rule: >-
                has(self.selectors) && size(self.selectors) > 0 || has(self.references) &&
                size(self.references) > 0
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
              inForceTime:
                description: >-
                  When it came into force, if that was after it was written. An older migration
                  does not edit its kind.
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
