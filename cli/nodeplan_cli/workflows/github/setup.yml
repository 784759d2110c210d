name: Set up nodeplan
description: Installs the project's requirements and, if asked, a kubeconfig.

inputs:
  secret:
    description: The name of the secret that holds the kubeconfig. Without it, only installs.
  kubeconfig:
    description: That secret's value.
  newest-only:
    description: Whether to fail if the project has changed on its branch since this commit.

runs:
  using: composite
  steps:
    - name: Refuse an old commit
      if: inputs.newest-only == 'true'
      shell: bash
{% if nested %}
      working-directory: <<folder>>
{% endif %}
      env:
        TOKEN: ${{ github.token }}
      run: |
        login="$(printf 'x-access-token:%s' "$TOKEN" | base64 | tr -d '\n')"
        GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=http.extraheader \
          GIT_CONFIG_VALUE_0="Authorization: Basic $login" git fetch --quiet origin "$GITHUB_REF"
        if ! git diff --quiet HEAD FETCH_HEAD -- .; then
          echo "::error::<<outdated>>"
          exit 1
        fi

    - uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        cache: pip

    - name: Install
      shell: bash
{% if nested %}
      working-directory: <<folder>>
{% endif %}
      run: |
        <<install>>
        dirname "$(command -v nodeplan)" >> "$GITHUB_PATH"

    - name: Connect
      if: inputs.secret
      shell: bash
{% if nested %}
      working-directory: <<folder>>
{% endif %}
      env:
        SECRET: ${{ inputs.secret }}
        CONTENT: ${{ inputs.kubeconfig }}
      run: |
        missing=0
        if [ -z "$CONTENT" ]; then
          echo "::error::Set the secret $SECRET to a kubeconfig."
          missing=1
        fi
        # State on the runner's disk would be lost with the runner.
        if [ -z "$PULUMI_BACKEND_URL" ] && ! grep -Eq '\burl: +.?(s3|gs|azblob|https?|postgres)://' Pulumi.yaml; then
          echo "::error::Set the variable PULUMI_BACKEND_URL, or a shared backend in Pulumi.yaml."
          missing=1
        fi
        [ "$missing" = 0 ]
        umask 077
        printf '%s\n' "$CONTENT" > "$RUNNER_TEMP/kubeconfig"
        echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >> "$GITHUB_ENV"
