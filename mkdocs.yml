site_name: npucore
site_description: A Huawei Ascend NPU in software
site_dir: build/site
hooks: [tools/site_hooks.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [site.css]

plugins:
  - search:
      lang: [en, zh]
      # Punctuation ends a word too, so that softmax finds adv.softmax.
      separator: '[\s\-,:=()/、]+|\.(?!\d)'

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

not_in_nav: |
  /benchmarks/
  /examples/
  /npucore/
  /tests/

nav:
  - Start:
      - index.md
  - Kernels:
      - kernels.md
      - checks.md
      - cores.md
      - instructions.md
      - pytest.md
      - profiling.md
  - Models:
      - models.md
      - precision.md
      - graphs.md
  - Dumps:
      - dumps.md
      - dump-format.md
  - Extending:
      - extending.md
      - backends.md
      - hooks.md
  - Reference:
      - command-line.md
      - python-api.md
      - calls.md
      - public-api.md
      - CHANGELOG.md
  - Internals:
      - architecture.md
      - races.md
      - speed.md
      - CONTRIBUTING.md
