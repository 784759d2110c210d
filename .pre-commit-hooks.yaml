- id: nodeplan-review
  name: nodeplan review
  description: Says what a commit's manifests do to the machines. Give the paths in `args`.
  entry: nodeplan review --base HEAD
  language: python
  # A commit that only deletes files would match no pattern.
  always_run: true
  pass_filenames: false
  verbose: true
