name: harnesslab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - ipykernel
  - ipywidgets
  - jupyterlab
  - matplotlib-base
  - numpy
  - pandas
  - papermill
  - scipy
  - pip
  - pip:
      # This also brings openai, whose conda-forge build is a major version behind.
      - --editable .
