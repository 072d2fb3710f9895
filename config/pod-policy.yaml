# Rendered from config/chart by `make generate`.
---
# Source: reselect/templates/pod-policy.yaml
# Gives a new pod the label that a pinned selector has its pods by, with no running operator. The pin's record has an
# annotation under that label's key, whose syntax is in docs/internals/pins.md.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: reselect.pods
spec:
  failurePolicy: Ignore
  # A webhook may add a label that a selector asks for.
  reinvocationPolicy: IfNeeded
  paramKind: {apiVersion: apps/v1, kind: ControllerRevision}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: workloads
      expression: >-
        object.metadata.?ownerReferences.orValue([]).map(owner, owner.kind != 'ReplicaSet' ? owner.kind + '/' + owner.name :
        'Deployment/' + (owner.name + '/').replace('-' + variables.labels[?'pod-template-hash'].orValue('') + '/', ''))
    # A StatefulSet's revision has its annotations, but can't have the name of a pin's record.
    - name: keys
      expression: >-
        params.metadata.?annotations.orValue({}).filter(key, key.startsWith('reselect.io/hold-') &&
        key.replace('.io/', '-').startsWith(params.metadata.name) &&
        params.metadata.annotations[key].split(' ').exists(selector, selector in variables.workloads ||
        selector.split(',').all(term, [term.replace('!', '').split('=')].all(words, term.startsWith('!') !=
        (words[0] in variables.labels && (words.size() == 1 ||
        (term + '=').contains('=' + variables.labels[words[0]] + '=')))))))
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: 'add', path: '/metadata/labels', value: {}}].filter(_, variables.labels.size() == 0) +
          variables.keys.map(key, JSONPatch{op: 'add', path: '/metadata/labels/' + jsonpatch.escapeKey(key), value: 'true'})
---
# Source: reselect/templates/pod-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: reselect.pods
spec:
  policyName: reselect.pods
  paramRef:
    selector:
      matchLabels: {reselect.io/held-service: "true"}
    parameterNotFoundAction: Allow
