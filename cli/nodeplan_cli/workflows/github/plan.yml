# Validates every pull request. One from this repository is also planned, in one comment.
#
# Repository secrets, which any branch can read, so they must give read access only:
#   PLAN_KUBECONFIG           an identity with the role that `nodeplan rbac plan` prints
#   PULUMI_CONFIG_PASSPHRASE  the stacks' passphrase
{% if nested %}
#                             (<<passphrase>>, if this project has its own)
{% endif %}
#   PULUMI_ACCESS_TOKEN, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, as the backend needs
# Repository variables:
#   PULUMI_BACKEND_URL        unless Pulumi.yaml names a shared backend
#   AWS_REGION                for an s3:// backend whose URL has no ?region=
name: nodeplan plan<<title>>

# Never pull_request_target: a plan runs the pull request's code.
on:
  pull_request:
{% if nested %}
    paths: <<paths>>
{% endif %}

permissions:
  contents: read

concurrency:
  group: <<id>>-plan-${{ github.event.pull_request.number }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash
{% if nested %}
    working-directory: <<folder>>
{% endif %}

env:
  STACKS: <<stack_words>>
  PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
  AWS_REGION: ${{ vars.AWS_REGION }}

jobs:
  validate:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/<<id>>-setup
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
      - uses: ./.github/actions/<<id>>-setup
        with:
          secret: PLAN_KUBECONFIG
          kubeconfig: ${{ secrets.PLAN_KUBECONFIG }}
      - name: Plan
        env:
          PULUMI_CONFIG_PASSPHRASE: ${{ <<passphrase_secret>> }}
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
