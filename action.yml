name: nodeplan review
description: Says on a pull request what its manifests do to the machines. It runs none of its code.

inputs:
  paths:
    description: >-
      Files, folders or kustomizations, one for each cluster, separated by spaces. Each is compared
      with the merge base, so check out with fetch-depth 0.
  old:
    description: In place of paths, the manifests that an earlier step rendered from the base.
  new:
    description: And those that it rendered from the pull request.
  options:
    description: More options of `nodeplan review`, such as --applier flux --fail-on recreate.
  key:
    description: Keeps the comment apart from that of another review of the same pull request.
    default: review
  token:
    description: For the comment. If it may not write, as on a fork, see the job's summary.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    - name: Install
      shell: bash
      # Python would import from the folder that it starts in, which the pull request fills.
      working-directory: ${{ runner.temp }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv nodeplan
        nodeplan/bin/pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"

    - name: Review
      shell: bash
      env:
        PATHS: ${{ inputs.paths }}
        OLD: ${{ inputs.old }}
        NEW: ${{ inputs.new }}
        OPTIONS: ${{ inputs.options }}
        KEY: ${{ inputs.key }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        set -f
        nodeplan="$RUNNER_TEMP/nodeplan/bin/nodeplan" result="$RUNNER_TEMP/review.json" status=0
        if [ -n "$PATHS" ]; then
          set -- --base "origin/$GITHUB_BASE_REF" -- $PATHS
        else
          set -- -- "$OLD" "$NEW"
        fi
        "$nodeplan" review $OPTIONS --format json "$@" > "$result" || status=$?
        # After a failure too, so that an earlier review does not pass for this one.
        "$nodeplan" comment --key "$KEY" "$result"
        exit "$status"
