.<<id>>:
  image: python:3.12
  before_script:
    - &install |
{% if nested %}
      cd <<folder>>
{% endif %}
      <<install>>

# For jobs that reach the cluster. KUBECONFIG_FROM names the File variable that they use.
.<<id>>-connected:
  extends: .<<id>>
  variables:
    KUBECONFIG_FROM: PLAN_KUBECONFIG
  before_script:
    - *install
    - |
      export KUBECONFIG="${!KUBECONFIG_FROM}"
{% if nested %}
      export PULUMI_CONFIG_PASSPHRASE="${<<passphrase>>:-$PULUMI_CONFIG_PASSPHRASE}"
{% endif %}
      missing=0
      if [ ! -f "$KUBECONFIG" ]; then
        echo "Set $KUBECONFIG_FROM to a kubeconfig, as a CI/CD variable of type File."
        missing=1
      fi
      # State on the runner's disk would be lost with the runner.
      if [ -z "$PULUMI_BACKEND_URL" ] && ! grep -Eq '\burl: +.?(s3|gs|azblob|https?|postgres)://' Pulumi.yaml; then
        echo "Set the variable PULUMI_BACKEND_URL, or a shared backend in Pulumi.yaml."
        missing=1
      fi
      [ "$missing" = 0 ]
