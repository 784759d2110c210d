# Saves a plan for one stack, then applies that file and nothing else.
#
# Each stack has an environment, @PREFIX@STACK. Limit it to the default branch. If it has
# required reviewers, they approve after reading the plan in the run's summary. Its secrets:
#   APPLY_KUBECONFIG          an identity with the role that `nodeplan rbac apply` prints
#   PULUMI_ACCESS_TOKEN, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, with write access.
#                             They take the place of the repository's secrets of those names.
name: nodeplan apply one stack@TITLE@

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
    working-directory: @FOLDER@ @IF NESTED@

env:
  STACK: ${{ inputs.stack }}
  PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 30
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
      - uses: ./.github/actions/@ID@-setup
        with:
          secret: APPLY_KUBECONFIG
          kubeconfig: ${{ secrets.APPLY_KUBECONFIG }}
      - uses: actions/download-artifact@v7
        with:
          name: plan-${{ inputs.environment }}
          path: ${{ runner.temp }}
      - name: Apply
        env:
          PULUMI_CONFIG_PASSPHRASE: ${{ @PASSPHRASE_SECRET@ }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
        # Consent to losing machines goes in the stack's nodeplan:allowDestroy, where it is reviewed.
        run: nodeplan apply --stack="$STACK" "$RUNNER_TEMP/saved.plan"
