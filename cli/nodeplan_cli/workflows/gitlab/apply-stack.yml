# Saves a plan for the stack $STACK, then applies that file and nothing else.
#
# CI/CD variables, each protected and scoped to the stack's environment, @PREFIX@STACK:
#   APPLY_KUBECONFIG  type File; an identity with the role that `nodeplan rbac apply` prints
#   the backend's credentials with write access, which take the place of the unscoped ones
include:
  - local: .gitlab/@ID@-setup.yml

plan:
  extends: .@ID@-connected
  stage: build
  script:
    - nodeplan plan --stack="$STACK" --out "$CI_PROJECT_DIR/saved.plan"
  artifacts:
    paths: [saved.plan]

apply:
  extends: .@ID@-connected
  stage: deploy
  environment: $STACK_ENVIRONMENT
  variables:
    KUBECONFIG_FROM: APPLY_KUBECONFIG
  # Rolling a pool can take longer than the default of one hour.
  timeout: 3h
  # Consent to losing machines goes in the stack's nodeplan:allowDestroy, where it is reviewed.
  script:
    - nodeplan apply --stack="$STACK" "$CI_PROJECT_DIR/saved.plan"
