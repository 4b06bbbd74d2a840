# Plans the projects that a pull request affects. Copy it to .github/workflows/plan.yml, and set the
# repository's variables PURLIN_ARCHIVE_URL and PURLIN_ARCHIVE_SHA256.
name: Plan

on: pull_request

permissions:
  contents: read

jobs:
  plan:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          # -changed needs the commit at which the branch left its base.
          fetch-depth: 0
          persist-credentials: false

      - name: Install Purlin
        env:
          URL: ${{ vars.PURLIN_ARCHIVE_URL }}
          SHA256: ${{ vars.PURLIN_ARCHIVE_SHA256 }}
        run: |
          cd "$RUNNER_TEMP"
          curl --fail --silent --show-error --location --retry 3 --output purlin.tar.gz "$URL"
          echo "$SHA256  purlin.tar.gz" | sha256sum --check
          mkdir purlin
          tar -xzf purlin.tar.gz --strip-components=1 -C purlin
          echo "$PWD/purlin/bin" >>"$GITHUB_PATH"

      # Sign in to your cloud here. A pull request's code runs with those credentials.

      - name: Plan
        run: |
          purlin plan -all -changed="origin/$GITHUB_BASE_REF" -input=false -lock-timeout=5m \
            -format=markdown >>"$GITHUB_STEP_SUMMARY"
