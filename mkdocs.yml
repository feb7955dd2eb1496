site_name: convkernels
strict: true
use_directory_urls: false  # so that site/index.html works without a server
theme:
  name: readthedocs
  navigation_depth: 3
hooks: [docs/site/hooks.py]
exclude_docs: |
  /site/hooks.py
  __pycache__/
extra_css: [site/style.css]

nav:
  - README.md
  - Getting started:
      - From a folder to a checked model: tutorials/classify.md
      - From good parts to heat maps: tutorials/inspect.md
      - From the paper's equations to its table: tutorials/paper.md
  - Guides:
      - guides/labelling.md
      - guides/pictures.md
      - guides/inspection.md
      - guides/related.md
      - guides/data.md
      - guides/deploy.md
      - guides/large-runs.md
  - Research:
      - research/auto.md
      - research/networks.md
      - research/uncertainty.md
      - research/pytorch.md
      - research/experiments.md
      - research/migrating.md
  - Reference:
      - reference/api.md
      - reference/commands.md
      - reference/formats.md
      - reference/performance.md
      - CHANGELOG.md
  - Contributing: [contributing/architecture.md, contributing/features.md, contributing/engine.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            extensions: [docs/site/hooks.py]
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            show_source: false
            merge_init_into_class: true
            separate_signature: true
            line_length: 100
