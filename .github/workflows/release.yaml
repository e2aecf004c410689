name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - name: Check that the tag names the source's version
        run: test "$GITHUB_REF_NAME" = "v$(harness/package/version.sh)"

  packages:
    needs: version
    runs-on: ${{ matrix.runner }}
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    steps:
      - uses: actions/checkout@v7
      - uses: dtolnay/rust-toolchain@master
        with:
          toolchain: "1.95"
      - run: harness/package/build.sh
      - name: Install the archive and the wheel
        run: |
          harness/package/install.sh "file://$PWD/dist" "$RUNNER_TEMP/bin"
          pipx run --spec dist/*.whl admitkit --version
      - uses: actions/upload-artifact@v7
        with:
          name: packages-${{ matrix.runner }}
          path: dist/admitkit-*

  image:
    needs: version
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, architecture: amd64}
          - {runner: ubuntu-24.04-arm, architecture: arm64}
    steps:
      - uses: actions/checkout@v7
      - name: Build and push this architecture's image
        env:
          ARCHITECTURE: ${{ matrix.architecture }}
          TOKEN: ${{ github.token }}
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/admitkit-webhook:${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker buildx build --push --file webhook/Dockerfile --tag "$image-$ARCHITECTURE" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .

  publish:
    needs: [packages, image]
    runs-on: ubuntu-latest
    permissions:
      contents: write
      packages: write
    env:
      GH_REPO: ${{ github.repository }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - name: Join the images under the version's tag
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/admitkit-webhook:${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - uses: actions/download-artifact@v8
        with:
          pattern: packages-*
          merge-multiple: true
      - name: Publish the packages with their checksums
        run: |
          sha256sum admitkit-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes admitkit-* SHA256SUMS
