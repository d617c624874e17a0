# docs/releasing.md describes the variables and the secret that this needs.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  REGISTRY: ${{ vars.REGISTRY }}
  REGISTRY_USERNAME: ${{ vars.REGISTRY_USERNAME }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      version: ${{ steps.version.outputs.version }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        id: version
        run: |
          version=$(PYTHONPATH=operator python3 -c 'import kueuebench; print(kueuebench.__version__)')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but the version is $version. Tag v$version, or change the version."
            exit 1
          fi
          echo "version=$version" >> "$GITHUB_OUTPUT"
      - name: Check that a registry is set
        id: registry
        env:
          HAS_PASSWORD: ${{ secrets.REGISTRY_PASSWORD != '' }}
        run: |
          if [ -z "$REGISTRY" ] || [ -z "$REGISTRY_USERNAME" ] || [ "$HAS_PASSWORD" != true ]; then
            echo "::error::Set the variables REGISTRY and REGISTRY_USERNAME, and the secret REGISTRY_PASSWORD."
            exit 1
          fi

  test:
    needs: check
    uses: ./.github/workflows/test.yaml

  publish:
    needs: [check, test]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write
    env:
      VERSION: ${{ needs.check.outputs.version }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Build the wheel, the chart and the manifest
        run: make dist IMAGE="$REGISTRY/kueuebench"
      - uses: docker/setup-qemu-action@v4
        with:
          platforms: arm64
      - uses: docker/setup-buildx-action@v4
      - name: Log in to the registry
        env:
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USERNAME" --password-stdin <<< "$PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$REGISTRY_USERNAME" --password-stdin <<< "$PASSWORD"
      - name: Build and push the image
        uses: docker/build-push-action@v7
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          push: true
          tags: ${{ env.REGISTRY }}/kueuebench:${{ env.VERSION }}
          labels: |
            org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
            org.opencontainers.image.revision=${{ github.sha }}
            org.opencontainers.image.version=${{ env.VERSION }}
      - name: Check that the image starts on both architectures
        run: |
          for platform in linux/amd64 linux/arm64; do
            docker run --rm --pull always --platform "$platform" "$REGISTRY/kueuebench:$VERSION" --version
          done
      # Under charts/, because the chart has the image's name and tag.
      - name: Push the chart
        run: helm push "dist/kueuebench-$VERSION.tgz" "oci://$REGISTRY/charts"
      # Last, so that a release never names an image or a chart that is missing.
      - name: Create the GitHub release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --title "kueuebench $VERSION" \
            "dist/kueuebench-$VERSION-py3-none-any.whl" "dist/kueuebench-$VERSION.tgz" dist/install.yaml
