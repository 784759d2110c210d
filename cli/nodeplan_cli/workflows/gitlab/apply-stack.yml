# Saves a plan for the stack $STACK, then applies that file and nothing else.
#
# CI/CD variables, each protected and scoped to the stack's environment, <<prefix>>STACK:
#   APPLY_KUBECONFIG  type File; an identity with the role that `nodeplan rbac apply` prints
#   the backend's credentials with write access, which take the place of the unscoped ones
include:
  - local: .gitlab/<<id>>-setup.yml

plan:
  extends: .<<id>>-connected
  stage: build
  script:
    - &newest |
      git fetch --quiet origin "$CI_DEFAULT_BRANCH"
      if ! git diff --quiet HEAD FETCH_HEAD -- .; then
        echo "<<outdated>>"
        exit 1
      fi
    - nodeplan plan --stack="$STACK" --out "$CI_PROJECT_DIR/saved.plan"
  artifacts:
    paths: [saved.plan]

apply:
  extends: .<<id>>-connected
  stage: deploy
  environment: $STACK_ENVIRONMENT
  variables:
    KUBECONFIG_FROM: APPLY_KUBECONFIG
  # Rolling a pool can take longer than the default of one hour.
  timeout: 3h
  # Consent to losing machines goes in the stack's nodeplan:allowDestroy, where it is reviewed.
  script:
    - *newest
    - nodeplan apply --stack="$STACK" "$CI_PROJECT_DIR/saved.plan"
