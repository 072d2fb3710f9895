# Adds a label to the pods and to every selector, as commonLabels does.
resources: [../base]
labels:
  - pairs: {team: blue}
    includeSelectors: true
