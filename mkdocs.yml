site_name: graphmamba
site_description: Mamba graph neural networks for static graphs, sensor networks and logs of events
use_directory_urls: false   # the built site then opens from the disk, without a server

theme:
  name: readthedocs
  highlightjs: false        # it would be fetched from the network; Pygments colours the code at build time
  navigation_depth: 3
extra_css: [site.css]

nav:
  - Start:
      - Overview: index.md
      - Installing: install.md
      - Tutorial: tutorial.md
  - Guides:
      - Your own files: files.md
      - Tables of readings: series.md
      - Forecasting: forecasting.md
      - A forecast every night: nightly.md
      - Filling gaps and finding faults: gaps.md
      - Static graphs: graphs.md
      - Events one by one: next-event.md
      - Events in snapshots: events.md
      - Training runs: runs.md
      - Sweeps and reports: sweeps.md
      - Studies: studies.md
      - Running on a GPU: gpu.md
      - The model: models.md
      - Explaining a prediction: explaining.md
      - Add a layer, a data set or a task: extending.md
  - Results:
      - Scores: results.md
      - Does Mamba's memory help?: bottleneck.md
      - Deep networks with SDF: sdf.md
      - Speed: speed.md
  - Reference:
      - Python API: api.md
      - Config keys: config.md
      - Data sets: data.md
      - Development: development.md
      - Changelog: changelog.md

validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

hooks: [scripts/site_hooks.py]

markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: {warn_missing_types: false}
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            preload_modules: [data_pipelines]
            separate_signature: true
            show_root_heading: true
            show_source: false
