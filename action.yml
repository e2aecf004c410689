name: Set up admitkit
description: Installs a release of admitkit, and caches the control plane's binaries and seeds.
branding: {icon: check-circle, color: blue}

inputs:
  version:
    description: The release to install, such as 0.1.0. By default, the version of this action.
    default: ""
  cache:
    description: Set to false to keep nothing between runs.
    default: "true"
  cache-key:
    description: Tells apart the caches of a matrix's jobs, such as by Kubernetes version.
    default: ""

outputs:
  version:
    description: The release that was installed.
    value: ${{ steps.install.outputs.version }}

runs:
  using: composite
  steps:
    - id: install
      shell: bash
      env:
        VERSION: ${{ inputs.version }}
        # An action that is used by its path has no repository of its own.
        REPOSITORY: ${{ github.action_repository || github.repository }}
      run: |
        package=$GITHUB_ACTION_PATH/harness/package
        version=${VERSION:-$("$package/version.sh")}
        version=${version#v}
        if [[ ! $version =~ ^[0-9][0-9A-Za-z.+-]*$ ]]; then
          echo "error: version must name a release, such as 0.1.0" >&2
          exit 1
        fi
        release=$GITHUB_SERVER_URL/$REPOSITORY/releases/download/v$version
        "$package/install.sh" "$release" "$RUNNER_TEMP/admitkit/bin"
        echo "$RUNNER_TEMP/admitkit/bin" >>"$GITHUB_PATH"
        echo "version=$version" >>"$GITHUB_OUTPUT"
        echo "cache=${ADMITKIT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/admitkit}" >>"$GITHUB_OUTPUT"
        key=admitkit-$RUNNER_OS-$RUNNER_ARCH-$version-$GITHUB_JOB
        echo "key=$key" >>"$GITHUB_OUTPUT"
    # Seeds follow the manifests and a cache is never rewritten, so changed YAML gets a new one.
    - if: ${{ inputs.cache == 'true' }}
      uses: actions/cache@v6
      with:
        path: ${{ steps.install.outputs.cache }}
        key: ${{ steps.install.outputs.key }}-${{ inputs.cache-key }}-${{ hashFiles('**/*.y*ml') }}
        restore-keys: ${{ steps.install.outputs.key }}-${{ inputs.cache-key }}-
