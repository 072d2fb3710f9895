apiVersion: v2
name: reselect
description: Changes a workload's immutable selector with no outage
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
