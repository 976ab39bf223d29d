site_name: underlay
site_description: Config, caching, profiling, patching and zero-copy views for machine-learning code

theme:
  name: material
  font: false # no request to a font service
  features: [content.code.copy, navigation.indexes, navigation.top]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

exclude_docs: |
  __pycache__/

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - tables
  - toc: { permalink: true }
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets: { check_paths: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            allow_inspection: false
            extensions: [tools/hooks/reference_pages.py]
            members_order: alphabetical
            merge_init_into_class: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false
            separate_signature: true
            show_if_no_docstring: true
            filters: ["!^_"]
            docstring_options: { warnings: false }

nav:
  - index.md
  - installing.md
  - A worked example: search.md
  - Coming from other tools: coming-from.md
  - diskcache:
      - diskcache/index.md
      - diskcache/each.md
      - diskcache/embeddings.md
      - diskcache/evaluation.md
      - diskcache/keys.md
      - diskcache/inputs.md
      - diskcache/comparison.md
      - diskcache/storage.md
      - diskcache/fetch.md
      - diskcache/security.md
      - diskcache/format.md
      - diskcache/libraries.md
      - diskcache/trace.md
      - diskcache/compat.md
      - Reference: reference/diskcache.md
  - config:
      - config/index.md
      - config/declaring.md
      - config/experiments.md
      - config/loading.md
      - config/patches.md
      - config/workers.md
      - config/saving.md
      - config/compat.md
      - Reference: reference/config.md
  - profiling:
      - profiling/index.md
      - profiling/automatic.md
      - profiling/hangs.md
      - profiling/spans.md
      - profiling/processes.md
      - profiling/torch.md
      - profiling/instrument.md
      - profiling/reports.md
      - profiling/debugging.md
      - profiling/compat.md
      - profiling/format.md
      - Reference: reference/profiling.md
  - patching:
      - patching/index.md
      - patching/verify.md
      - patching/check.md
      - patching/targets.md
      - patching/llama.md
      - patching/compat.md
      - Reference: reference/patching.md
  - bufferview:
      - bufferview/index.md
      - bufferview/tables.md
      - bufferview/conversions.md
      - bufferview/types.md
      - bufferview/statistics.md
      - bufferview/safety.md
      - bufferview/devices.md
      - bufferview/raw-memory.md
      - bufferview/compat.md
      - Reference: reference/bufferview.md
  - helpers:
      - helpers/index.md
      - Reference: reference/helpers.md
  - cluster.md
  - command-line.md
  - environment.md
  - glossary.md
  - performance.md
  - architecture.md
  - contributing.md
