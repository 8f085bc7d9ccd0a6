# Checks each pull request. GitHub looks for this file under the repository's root: if the
# project is in a subfolder, move the file there and name the subfolder in TABFLOW_PROJECT.
#
# Repository variables:
#   TABFLOW_PACKAGE   what pip installs Tabflow from, such as git+https://HOST/PATH@TAG
# and, to post which figures move:
#   GCP_PROJECT, LANDING_BUCKET, GCP_IDENTITY_PROVIDER, GCP_SERVICE_ACCOUNT
# That account needs to read production's tables and files, and roles/bigquery.user. Give it no
# more, since the branch's code runs under it.
name: Tabflow

on: pull_request

permissions:
  contents: read

concurrency:
  group: tabflow-${{ github.event.pull_request.number }}
  cancel-in-progress: true

env:
  TABFLOW_PROJECT: .
  TABFLOW_PACKAGE: ${{ vars.TABFLOW_PACKAGE }}

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install "${TABFLOW_PACKAGE:?Set this repository variable}"
      - run: tabflow validate --env prod
      - run: tabflow test
      - run: tabflow schema plan --against "origin/$GITHUB_BASE_REF" --check

  diff:
    # A fork's pull request gets no credentials.
    if: vars.GCP_IDENTITY_PROVIDER != '' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    permissions: {contents: read, id-token: write, pull-requests: write}
    env:
      GCP_PROJECT: ${{ vars.GCP_PROJECT }}
      LANDING_BUCKET: ${{ vars.LANDING_BUCKET }}
      DEV_NAME: pr_${{ github.event.pull_request.number }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install "${TABFLOW_PACKAGE:?Set this repository variable}"
      - uses: google-github-actions/auth@v2
        with:
          workload_identity_provider: ${{ vars.GCP_IDENTITY_PROVIDER }}
          service_account: ${{ vars.GCP_SERVICE_ACCOUNT }}
      - run: tabflow diff --env dev --format markdown > "$RUNNER_TEMP/diff.md"
      - name: Post the result, be it a failure
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: |
          if [ -s "$RUNNER_TEMP/diff.md" ]; then
            gh pr comment "$PULL_REQUEST" --body-file "$RUNNER_TEMP/diff.md" --edit-last --create-if-none
          fi
