# Applies the stacks after a merge, each only once the one before it has succeeded.
# <<id>>-apply-stack.yml has the steps and names the secrets.
name: nodeplan apply<<title>>

on:
  push:
    branches: [main, master]
{% if nested %}
    paths: <<paths>>
{% endif %}
  workflow_dispatch:

permissions:
  contents: read

# A stack's concurrency group is held from the start of its plan to the end of its apply.
jobs:
{% for stack in stacks %}
  stack-<<loop.index>>:
    name: "<<stack.name>>"
{% if not loop.first %}
    needs: stack-<<loop.index0>>
{% endif %}
    if: github.ref == format('refs/heads/{0}', github.event.repository.default_branch)
    concurrency:
      group: <<id>>-apply-<<stack.name>>
      cancel-in-progress: false
    uses: ./.github/workflows/<<id>>-apply-stack.yml
    with:
      stack: "<<stack.reference>>"
      environment: "<<prefix>><<stack.name>>"
    secrets: inherit
{% if not loop.last %}

{% endif %}
{% endfor %}
