# Fails for each stack that was changed behind its back. Uses the secrets of <<id>>-plan.yml.
name: nodeplan drift<<title>>

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash
{% if nested %}
    working-directory: <<folder>>
{% endif %}

env:
  PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
  AWS_REGION: ${{ vars.AWS_REGION }}

jobs:
  drift:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        stack: <<stack_list>>
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/<<id>>-setup
        with:
          secret: PLAN_KUBECONFIG
          kubeconfig: ${{ secrets.PLAN_KUBECONFIG }}
      - name: Look for drift
        env:
          STACK: ${{ matrix.stack }}
          PULUMI_CONFIG_PASSPHRASE: ${{ <<passphrase_secret>> }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
        run: nodeplan drift --stack="$STACK" --format markdown | tee -a "$GITHUB_STEP_SUMMARY"
