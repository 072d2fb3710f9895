# Save as .github/workflows/selectors.yaml. It fails a pull request that needs a migration and doesn't bring it.
name: selectors
on: pull_request
jobs:
  gate:
    runs-on: ubuntu-latest
    # An image that you have built from reselect's Dockerfile.
    container: {image: registry.example/reselect:0.1.0, options: --user root}
    steps:
      - uses: actions/checkout@v4
        with: {path: new}
      - uses: actions/checkout@v4
        with: {path: old, ref: "${{ github.event.pull_request.base.sha }}"}
      - name: Can this be merged as it is?
        run: reselect plan -R --from old/manifests -f new/manifests --detailed-exitcode -o markdown >> "$GITHUB_STEP_SUMMARY"
      - name: Will a later release break?
        run: reselect audit -R -f new/manifests -o markdown >> "$GITHUB_STEP_SUMMARY"
