# The first rule that matches decides. Change the tools' names to your own.
requester_key: user   # the session metadata that names who asked; they cannot approve

rules:
  - name: Payments
    tool: [pay, "pay_*", "refund*", "charge_*", "transfer_*", "issue_refund", "create_payment*", "*/create_refund"]
    action: review
    expires_in: 30m

  - name: Never drop a database
    tool: ["drop_*", "*/drop_*"]
    action: deny

  - name: Deletions
    tool: ["delete*", "remove_*", "purge_*", "*/delete*"]
    action: review

  - name: Sending
    tool: ["send*", "post_*", "publish*", "*/send*", "*/post_*"]
    action: review

  - name: Deploys
    tool: ["deploy*", "release_*", "rollback*", "apply_migration", "*/deploy*", "*/merge_*"]
    action: review

  # A command in OpenAI's sandbox cannot be held, so there this raises a finding and an alert.
  # `if_it_runs: cancel` also stops the turn.
  - name: Destructive commands
    tool: shell
    when: >-
      args.command.matches(r'\brm\s+(\S+\s+)*(-[a-zA-Z]*[rR]|--recursive)|\bmkfs|\bdd\s.*of=/dev/')
      || args.command.matches(r'\bgit\s+(push\s.*(--force|-f\b)|reset\s+--hard)')
      || args.command.matches(r'\b(terraform\s+destroy|kubectl\s+delete)\b')
      || args.command.matches(r'(?i)\b(drop\s+(table|database|schema)|truncate\s+table)\b')
    action: review
    if_it_runs: alert
