- id: pplc-check
  name: pplc check
  description: Finds errors and likely mistakes in models.
  entry: pplc check
  language: python
  files: \.ppl$
  # Warnings leave the status at 0, and would otherwise go unseen.
  verbose: true
- id: pplc-fmt
  name: pplc fmt
  description: Formats models.
  entry: pplc fmt
  language: python
  files: \.ppl$
