  stack-@NUMBER@:
    name: "@NAME@"
    needs: stack-@EARLIER_NUMBER@ @IF AFTER@
    if: github.ref == format('refs/heads/{0}', github.event.repository.default_branch)
    concurrency:
      group: @ID@-apply-@NAME@
      cancel-in-progress: false
    uses: ./.github/workflows/@ID@-apply-stack.yml
    with:
      stack: "@STACK@"
      environment: "@PREFIX@@NAME@"
    secrets: inherit
