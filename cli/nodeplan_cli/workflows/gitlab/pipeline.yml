# Validates every merge request, and plans one from this project in one comment. After a merge,
# applies each stack once the one before it has succeeded. Looks for drift in scheduled pipelines
# (Build > Pipeline schedules).
#
# CI/CD variables that any branch can read, so they must give read access only:
#   PLAN_KUBECONFIG           type File; an identity with the role that `nodeplan rbac plan` prints
#   PULUMI_CONFIG_PASSPHRASE  the stacks' passphrase
{% if nested %}
#                             (<<passphrase>>, if this project has its own)
{% endif %}
#   PULUMI_BACKEND_URL        unless Pulumi.yaml names a shared backend
#   AWS_REGION                for an s3:// backend whose URL has no ?region=
#   whatever credentials the backend needs
# For the comment:
#   GITLAB_TOKEN              a project access token with the Reporter role and the api scope
# .gitlab/<<id>>-apply-stack.yml names those for an apply.
include:
  - local: .gitlab/<<id>>-setup.yml

.<<prefix>>stacks:
  variables:
    STACKS: <<stack_words>>

validate<<title>>:
  extends: [.<<id>>, .<<prefix>>stacks]
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
{% if nested %}
      changes: <<paths>>
{% endif %}
  script:
    - |
      failed=0
      for stack in $STACKS; do
        nodeplan validate --stack="$stack" || failed=1
      done
      [ "$failed" = 0 ]

plan<<title>>:
  extends: [.<<id>>-connected, .<<prefix>>stacks]
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
{% if nested %}
      changes: <<paths>>
{% endif %}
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
      codequality: <<report>>

drift<<title>>:
  extends: [.<<id>>-connected, .<<prefix>>stacks]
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
.<<prefix>>apply:
  stage: deploy
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && ($CI_PIPELINE_SOURCE == "push" || $CI_PIPELINE_SOURCE == "web")
{% if nested %}
      changes: <<paths>>
{% endif %}
  trigger:
    include: .gitlab/<<id>>-apply-stack.yml
    strategy: depend

{% for stack in stacks %}
apply <<stack.name>><<title>>:
  extends: .<<prefix>>apply
{% if not loop.first %}
  needs: ["apply <<loop.previtem.name>><<title>>"]
{% endif %}
  resource_group: <<id>>-<<stack.name>>
  variables:
    STACK: "<<stack.reference>>"
    STACK_ENVIRONMENT: "<<prefix>><<stack.name>>"
{% if not loop.last %}

{% endif %}
{% endfor %}
