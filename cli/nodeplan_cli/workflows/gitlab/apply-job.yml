apply @NAME@@TITLE@:
  extends: .@PREFIX@apply
  needs: ["apply @EARLIER_NAME@@TITLE@"] @IF AFTER@
  resource_group: @ID@-@NAME@
  variables:
    STACK: "@STACK@"
    STACK_ENVIRONMENT: "@PREFIX@@NAME@"
