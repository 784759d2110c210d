# Validates every pull request. One from this repository is also planned, in one comment.
#
# Repository secrets, which any branch can read, so they must give read access only:
#   PLAN_KUBECONFIG           an identity with the role that `nodeplan rbac plan` prints
#   PULUMI_CONFIG_PASSPHRASE  the stacks' passphrase
#                             (@PASSPHRASE@, if this project has its own) @IF NESTED@
#   PULUMI_ACCESS_TOKEN, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, as the backend needs
# Repository variable:
#   PULUMI_BACKEND_URL        unless Pulumi.yaml names a shared backend
name: nodeplan plan@TITLE@

# Never pull_request_target: a plan runs the pull request's code.
on:
  pull_request:
    paths: @PATHS@ @IF NESTED@

permissions:
  contents: read

concurrency:
  group: @ID@-plan-${{ github.event.pull_request.number }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash
    working-directory: @FOLDER@ @IF NESTED@

env:
  STACKS: @STACK_WORDS@
  PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}

jobs:
  validate:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/@ID@-setup
      - name: Validate
        run: |
          failed=0
          for stack in $STACKS; do
            nodeplan validate --stack="$stack" || failed=1
          done
          exit "$failed"

  plan:
    # Forks and Dependabot get no secrets.
    if: github.event.pull_request.head.repo.full_name == github.repository && github.actor != 'dependabot[bot]'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/@ID@-setup
        with:
          secret: PLAN_KUBECONFIG
          kubeconfig: ${{ secrets.PLAN_KUBECONFIG }}
      - name: Plan
        env:
          PULUMI_CONFIG_PASSPHRASE: ${{ @PASSPHRASE_SECRET@ }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
        run: |
          failed=0
          for stack in $STACKS; do
            nodeplan plan --stack="$stack" --format json > "$RUNNER_TEMP/${stack##*/}.json" || failed=1
          done
          exit "$failed"
      - name: Comment
        # After a failure too, so that an earlier plan does not pass for this one.
        if: ${{ !cancelled() }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          plans=()
          for stack in $STACKS; do
            plans+=("$RUNNER_TEMP/${stack##*/}.json")
          done
          nodeplan comment "${plans[@]}"
