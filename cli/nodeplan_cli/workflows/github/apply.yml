# Applies the stacks after a merge, each only once the one before it has succeeded.
# @ID@-apply-stack.yml has the steps and names the secrets.
name: nodeplan apply@TITLE@

on:
  push:
    branches: [main, master]
    paths: @PATHS@ @IF NESTED@
  workflow_dispatch:

permissions:
  contents: read

# A stack's concurrency group is held from the start of its plan to the end of its apply.
jobs:
@APPLY_JOBS@
