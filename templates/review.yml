# For GitLab: says on a merge request what its manifests do to the machines.
spec:
  inputs:
    source:
      description: Where pip gets nodeplan, such as git+URL@TAG.
    paths:
      description: Files, folders or kustomizations, one for each cluster, separated by spaces.
    options:
      description: More options of `nodeplan review`, such as --applier flux --fail-on recreate.
      default: ""
    stage:
      default: test
---
nodeplan-review:
  stage: $[[ inputs.stage ]]
  image: python:3.13-trixie
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
    SOURCE: $[[ inputs.source ]]
    PATHS: $[[ inputs.paths ]]
    OPTIONS: "$[[ inputs.options ]]"
  before_script:
    # kubectl has kustomize in it.
    - apt-get update -qq && apt-get install -qq kubectl
    - pip install --quiet "$SOURCE"
  script:
    - |
      set -f
      base="${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"
      result="$(mktemp -d)/review.json" status=0
      nodeplan review $OPTIONS --format json --base "$base" -- $PATHS > "$result" || status=$?
      # A fork has no token, and gets the review in this log.
      nodeplan comment --key review "$result" || [ -z "${GITLAB_TOKEN:-}" ]
      exit "$status"
  artifacts:
    when: always
    reports:
      codequality: gl-code-quality-report.json
