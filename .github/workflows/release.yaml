# See docs/releasing.md for the variables and secrets.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

env:
  IMAGE_REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
  CHART_REPOSITORY: ${{ vars.CHART_REPOSITORY }}
  HELM_VERSION: v4.2.0

jobs:
  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
        with:
          version: ${{ env.HELM_VERSION }}
      - run: pip install --constraint constraints.txt build pyyaml
      - name: Check the versions and destinations, and package the chart
        run: python .ci/package_chart.py "$GITHUB_REF_NAME" dist
      - run: python -m build --wheel --outdir dist
        env:
          PIP_CONSTRAINT: ${{ github.workspace }}/constraints.txt
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  check:
    needs: package
    uses: ./.github/workflows/ci.yaml

  # A job for each step, so that one that failed can be run again alone.
  image:
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/setup-qemu-action@v3
        with:
          platforms: arm64
      - uses: docker/setup-buildx-action@v3
      - name: Log in
        run: printenv PASSWORD | docker login "${IMAGE_REPOSITORY%%/*}" --username "$USERNAME" --password-stdin
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
      - name: Build and push
        run: >-
          docker buildx build --push --platform linux/amd64,linux/arm64
          --tag "$IMAGE_REPOSITORY:${GITHUB_REF_NAME#v}"
          --label "org.opencontainers.image.version=${GITHUB_REF_NAME#v}"
          --label "org.opencontainers.image.revision=$GITHUB_SHA"
          --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          .

  chart:
    needs: image  # No chart may name an image that is not there.
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
      - uses: azure/setup-helm@v4
        with:
          version: ${{ env.HELM_VERSION }}
      - name: Log in
        run: printenv PASSWORD | helm registry login "${CHART_REPOSITORY%%/*}" --username "$USERNAME" --password-stdin
        env:
          USERNAME: ${{ secrets.CHART_USERNAME || secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.CHART_PASSWORD || secrets.REGISTRY_PASSWORD }}
      - run: helm push ./*.tgz "oci://$CHART_REPOSITORY"

  wheel:
    needs: chart
    if: vars.WHEEL_REPOSITORY_URL != ''
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
      - run: pipx run twine upload --non-interactive ./*.whl
        env:
          TWINE_REPOSITORY_URL: ${{ vars.WHEEL_REPOSITORY_URL }}
          TWINE_USERNAME: ${{ secrets.WHEEL_USERNAME || '__token__' }}
          TWINE_PASSWORD: ${{ secrets.WHEEL_PASSWORD }}

  announce:
    needs: chart
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
      - name: Make the GitHub release, with the chart and the wheel
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./*.tgz ./*.whl
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
