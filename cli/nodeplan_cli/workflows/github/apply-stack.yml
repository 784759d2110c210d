# Saves a plan for one stack, then applies that file and nothing else.
#
# Each stack has an environment, <<prefix>>STACK. Limit it to the default branch. If it has
# required reviewers, they approve after reading the plan in the run's summary. Its secrets:
#   APPLY_KUBECONFIG          an identity with the role that `nodeplan rbac apply` prints
#   PULUMI_ACCESS_TOKEN, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, with write access.
#                             They take the place of the repository's secrets of those names.
name: nodeplan apply one stack<<title>>

on:
  workflow_call:
    inputs:
      stack:
        type: string
        required: true
      environment:
        type: string
        required: true

permissions:
  contents: read

defaults:
  run:
    shell: bash
{% if nested %}
    working-directory: <<folder>>
{% endif %}

env:
  STACK: ${{ inputs.stack }}
  PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
  AWS_REGION: ${{ vars.AWS_REGION }}

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/<<id>>-setup
        with:
          secret: PLAN_KUBECONFIG
          kubeconfig: ${{ secrets.PLAN_KUBECONFIG }}
          newest-only: "true"
      - name: Plan
        env:
          PULUMI_CONFIG_PASSPHRASE: ${{ <<passphrase_secret>> }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
        run: |
          nodeplan plan --stack="$STACK" --out "$RUNNER_TEMP/saved.plan" --format markdown |
            tee -a "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        with:
          name: plan-${{ inputs.environment }}
          path: ${{ runner.temp }}/saved.plan
          if-no-files-found: error
          overwrite: true

  apply:
    needs: plan
    runs-on: ubuntu-latest
    environment: ${{ inputs.environment }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/<<id>>-setup
        with:
          secret: APPLY_KUBECONFIG
          kubeconfig: ${{ secrets.APPLY_KUBECONFIG }}
          # On the first attempt, no other run has had this stack since the plan.
          newest-only: ${{ github.run_attempt != '1' }}
      - uses: actions/download-artifact@v7
        with:
          name: plan-${{ inputs.environment }}
          path: ${{ runner.temp }}
      - name: Apply
        env:
          PULUMI_CONFIG_PASSPHRASE: ${{ <<passphrase_secret>> }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
        # Consent to losing machines goes in the stack's nodeplan:allowDestroy, where it is reviewed.
        # With exec, a cancellation reaches nodeplan, which saves the state and releases the lock.
        run: exec nodeplan apply --stack="$STACK" "$RUNNER_TEMP/saved.plan"
