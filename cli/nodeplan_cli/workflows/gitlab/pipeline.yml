# Validates every merge request, and plans one from this project in one comment. After a merge,
# applies each stack once the one before it has succeeded. Looks for drift in scheduled pipelines
# (Build > Pipeline schedules).
#
# CI/CD variables that any branch can read, so they must give read access only:
#   PLAN_KUBECONFIG           type File; an identity with the role that `nodeplan rbac plan` prints
#   PULUMI_CONFIG_PASSPHRASE  the stacks' passphrase
#                             (@PASSPHRASE@, if this project has its own) @IF NESTED@
#   PULUMI_BACKEND_URL        unless Pulumi.yaml names a shared backend
#   whatever credentials the backend needs
# For the comment:
#   GITLAB_TOKEN              a project access token with the Reporter role and the api scope
# .gitlab/@ID@-apply-stack.yml names those for an apply.
include:
  - local: .gitlab/@ID@-setup.yml

.@PREFIX@stacks:
  variables:
    STACKS: @STACK_WORDS@

validate@TITLE@:
  extends: [.@ID@, .@PREFIX@stacks]
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      changes: @PATHS@ @IF NESTED@
  script:
    - |
      failed=0
      for stack in $STACKS; do
        nodeplan validate --stack="$stack" || failed=1
      done
      [ "$failed" = 0 ]

plan@TITLE@:
  extends: [.@ID@-connected, .@PREFIX@stacks]
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
      changes: @PATHS@ @IF NESTED@
  script:
    - |
      failed=0
      directory="$(mktemp -d)"
      plans=()
      for stack in $STACKS; do
        nodeplan plan --stack="$stack" --format json > "$directory/${stack##*/}.json" || failed=1
        plans+=("$directory/${stack##*/}.json")
      done
      nodeplan comment "${plans[@]}"
      [ "$failed" = 0 ]
  artifacts:
    when: always
    reports:
      codequality: @REPORT@

drift@TITLE@:
  extends: [.@ID@-connected, .@PREFIX@stacks]
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - |
      failed=0
      for stack in $STACKS; do
        nodeplan drift --stack="$stack" || failed=1
      done
      [ "$failed" = 0 ]

# A child pipeline, so that the resource group is held from a stack's plan to the end of its apply.
.@PREFIX@apply:
  stage: deploy
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && ($CI_PIPELINE_SOURCE == "push" || $CI_PIPELINE_SOURCE == "web")
      changes: @PATHS@ @IF NESTED@
  trigger:
    include: .gitlab/@ID@-apply-stack.yml
    strategy: depend

@APPLY_JOBS@
