#!/usr/bin/env bash
# Names the behaviour tests that a sampled run leaves out. They follow from the seed, so each commit tries others.
set -euo pipefail
cd "$(dirname "$0")/.."

seed=${RESELECT_SEED:-$(git rev-parse --short=12 HEAD || echo 1)}
echo "Seed $seed" >&2
tests=$(cargo test --workspace --locked --test behaviour -- --list | sed -n 's/: test$//p')

# A seeded PERCENT of the names on standard input.
some() {
  local percent=$1 names name
  mapfile -t names
  for name in "${names[@]}"; do
    echo "$(sha256sum <<< "$seed $name") $name"
  done | sort | awk -v count=$((${#names[@]} * percent / 100)) 'NR <= count { print $NF }'
}

# The fault tests cost the most, and each is only a sample of `make faults` anyway.
grep '^faults::' <<< "$tests" | some 67
# Generated files must never drift.
grep -Ev '^(faults|generated)::' <<< "$tests" | some 25
