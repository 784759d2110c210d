"""A plan in words, for the command line and for plain `pulumi` alike."""
