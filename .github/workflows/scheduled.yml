# The checks that are too slow, or too random, for each pull request.
name: Scheduled

on:
  schedule:
    - cron: "23 3 * * 1"
  workflow_dispatch:
    inputs:
      seed:
        description: The seed of a run to repeat. Left empty, a fresh one is used.

permissions:
  contents: read

jobs:
  fresh-seeds-and-helm-2:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    env:
      # No two runs have the same id, so each tries new cases.
      TILLERMAN_TEST_SEED: ${{ inputs.seed || github.run_id }}
      TILLERMAN_TEST_HISTORIES: 20000
      TILLERMAN_TEST_KILLS: 25
      TILLERMAN_TEST_PAIRS: 40
      TILLERMAN_TEST_SECRETS: 100
      TILLERMAN_TEST_SEQUENCES: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Select Rust, and the runner's conda
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
          echo "$CONDA/condabin" >>"$GITHUB_PATH"
      - name: Download Helm 2's official release
        working-directory: ${{ runner.temp }}
        run: |
          curl -fsSL -o helm2.tar.gz https://get.helm.sh/helm-v2.17.0-linux-amd64.tar.gz
          echo "f3bec3c7c55f6a9eb9e6586b8c503f370af92fe987fcbf741f37707606d70296  helm2.tar.gz" | sha256sum --check
          tar -xzf helm2.tar.gz
          echo "TILLERMAN_TEST_HELM2=$PWD/linux-amd64" >>"$GITHUB_ENV"
      - name: Test with the seed ${{ env.TILLERMAN_TEST_SEED }}
        run: scripts/test

  renovate:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - run: npm install --global renovate
      - run: scripts/test-renovate

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: docker build --tag tillerman .
      - run: docker run --rm tillerman sh -ec 'tillerman --version; kubectl version --client; helm version'
