name: reselect
version: 0.1.0
usage: upgrade or roll back a release whose selectors change, with no outage
description: Runs `helm upgrade` or `helm rollback`, and first migrates the selectors that it changes.
platformCommand:
  - command: $HELM_PLUGIN_DIR/reselect helm
