# Fails for each stack that was changed behind its back. Uses the secrets of @ID@-plan.yml.
name: nodeplan drift@TITLE@

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash
    working-directory: @FOLDER@ @IF NESTED@

env:
  PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}

jobs:
  drift:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        stack: @STACK_LIST@
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/@ID@-setup
        with:
          secret: PLAN_KUBECONFIG
          kubeconfig: ${{ secrets.PLAN_KUBECONFIG }}
      - name: Look for drift
        env:
          STACK: ${{ matrix.stack }}
          PULUMI_CONFIG_PASSPHRASE: ${{ @PASSPHRASE_SECRET@ }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
        run: nodeplan drift --stack="$STACK" --format markdown | tee -a "$GITHUB_STEP_SUMMARY"
