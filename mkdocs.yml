site_name: graphqa
site_description: Multi-hop question answering in which everything is a PyTorch Geometric graph
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3

nav:
  - Start here: index.md
  - Your own documents:
      - Documents: documents.md
      - Corpora: corpus.md
      - Search: search.md
      - Asking: asking.md
      - Readers: readers.md
      - The evidence graph: evidence.md
      - Serving: serving.md
  - Knowledge graphs:
      - Your own triples: knowledge.md
      - Commonsense: commonsense.md
  - Training:
      - Question formats: formats.md
      - Recipes and models: recipes.md
      - Experiments: experiments.md
      - Metrics: metrics.md
      - Reproducing the papers: reproducing.md
  - Your own code:
      - The graphs: graphs.md
      - The layers: layers.md
      - Extending: extending.md
  - Look-up:
      - Commands: commands.md
      - API reference: reference.md
      - Glossary: glossary.md
      - Developing: developing.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

hooks:
  - .ci/mkdocs_hooks.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
