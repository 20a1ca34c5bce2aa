site_name: harsanyi
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
plugins:
  - search
markdown_extensions: [pymdownx.superfences, { toc: { permalink: true } }]
nav:
  - index.md
  - choosing.md
  - Guides:
      - review.md
      - scorecards.md
      - tables.md
      - models.md
      - trees.md
      - text.md
      - answers.md
      - images.md
      - own-inputs.md
      - wide-inputs.md
      - bayesian-networks.md
      - data-sets.md
      - plots-and-pages.md
      - command-line.md
  - Understanding:
      - reading-results.md
      - from-shap.md
      - equations.md
      - reproduction.md
      - reproduction/results.md
      - benchmarks.md
  - Reference:
      - reference.md
      - limits-and-formats.md
      - architecture.md
