site_name: harsanyi
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_source: false
            show_root_heading: true
            show_bases: false
            heading_level: 3
            docstring_options: { warn_missing_types: false }
markdown_extensions: [pymdownx.superfences, { toc: { permalink: true } }]
nav:
  - index.md
  - choosing.md
  - Guides:
      - review.md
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
      - benchmarks.md
  - Reference:
      - reference.md
      - limits-and-formats.md
      - architecture.md
