# Add to .gitlab-ci.yml. It fails a merge request that needs a migration and doesn't bring it.
selectors:
  # Any image that has git and reselect.
  image: {name: registry.example/ci-tools, entrypoint: [""]}
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables: {GIT_DEPTH: "0"}
  script:
    - old=$(mktemp -d)
    - git archive "$CI_MERGE_REQUEST_DIFF_BASE_SHA" manifests | tar -x -C "$old"
    - reselect plan -R --from "$old/manifests" -f manifests --detailed-exitcode
    - reselect audit -R -f manifests
