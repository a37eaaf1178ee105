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
      - Your own tables: tables.md
  - Tasks:
      - Forecasts with no training: pretrained.md
      - Forecasting: forecasting.md
      - Filling gaps: gaps.md
      - Alerts: alerts.md
      - Static graphs: graphs.md
      - Molecules: molecules.md
      - Recordings: recordings.md
      - Event logs: events.md
  - Going further:
      - Runs, sweeps and studies: runs.md
      - The model: models.md
      - Your own code: extending.md
      - Running on a GPU: gpu.md
  - Results:
      - Scores: results.md
      - Do memory and depth help?: findings.md
      - Speed: speed.md
  - Reference:
      - Python API: api.md
      - Config keys: config.md
      - Data sets: data.md
      - Development: development.md
      - Changelog: CHANGELOG.md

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
