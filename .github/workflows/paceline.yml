# Benchmarks each pull request against its base branch, and fails if the change made it slower.
# To block slow pull requests, make the last job, `paceline`, a required check.
#
# This runs the pull request's code, so it is given no secret, no write access and no cache.
name: Paceline

on: pull_request

permissions:
  contents: read

concurrency:
  group: paceline-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    outputs:
      docs-only: ${{ steps.changes.outputs.docs-only }}
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          submodules: recursive
          persist-credentials: false
      - name: Look for changes beyond the documentation
        id: changes
        run: |
          base="origin/$GITHUB_BASE_REF"
          if git diff --quiet "$base...HEAD" -- :/ ':!docs/' ':!doc/' ':/!*.md' ':/!*.rst'; then
            echo "docs-only=true" >> "$GITHUB_OUTPUT"
          fi
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Run the correctness tests
        run: |
          work=$RUNNER_TEMP
          python3 -m venv "$work/tests"
          PATH="$work/tests/bin:$PATH" PIP_NO_CACHE_DIR=1 sh -ec .ci/run

  gate:
    needs: tests
    if: needs.tests.outputs.docs-only != 'true'
    runs-on: ubuntu-latest
    timeout-minutes: 70
    permissions:
      contents: read
      pull-requests: read
    steps:
      # A `Paceline-Accept:` line (a trailer) in a commit message allows a slowdown. In a fork it
      # counts only if a maintainer approves. This step is in this job so that a re-run looks
      # again, and it ends before any of the fork's code runs.
      - name: Look for a maintainer's approval of the fork's trailers
        id: trailers
        if: github.event.pull_request.head.repo.full_name != github.repository
        env:
          TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.node_id }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
        run: |
          # The review must name the commit, because GitHub carries some approvals over to later commits.
          query="query(\$id: ID!) { node(id: \$id) { ... on PullRequest {
            reviews(last: 100, states: [APPROVED, COMMENTED]) {
              nodes { body authorCanPushToRepository author { __typename } } } } } }"
          approves='any(.data.node.reviews.nodes[];
            .authorCanPushToRepository and .author.__typename == "User"
            and any(.body | splits(" *\r?\n| +\\z"); . == "/paceline approve " + env.COMMIT))'
          if reviews=$(jq -n --arg query "$query" '{query: $query, variables: {id: env.PULL_REQUEST}}' |
            curl --fail --silent --show-error --max-time 60 --data @- \
              --header "Authorization: Bearer $TOKEN" "$GITHUB_GRAPHQL_URL") &&
            [ "$(jq "$approves" <<< "$reviews")" = true ]; then
            echo "approved=true" >> "$GITHUB_OUTPUT"
          else
            echo "Any Paceline-Accept trailers of this change wait for approval. To give it, a maintainer" \
              "submits a review with the line '/paceline approve $COMMIT' and re-runs the failed jobs."
          fi
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          submodules: recursive
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install Paceline
        run: |
          work=$RUNNER_TEMP
          base="origin/$GITHUB_BASE_REF"
          # Install Paceline from a URL or a path. It is on no package index, so a package of that name
          # there may be someone else's.
          from=./
          # If Paceline is kept in this repository, use the base branch's copy where there is one, so that
          # a change cannot alter the program that judges it.
          case $from in
            ./*)
              if [ -n "${base:-}" ] && git cat-file -e "$base:$from" 2> /dev/null; then
                mkdir "$work/source"
                git archive "$base" -- "$from" | tar -x -C "$work/source"
                from=$work/source/${from#./}
              fi
              ;;
          esac
          python3 -m venv "$work/paceline"
          "$work/paceline/bin/python" -m pip install --quiet --no-cache-dir "$from"
          echo "$work/paceline/bin" >> "$GITHUB_PATH"
      - name: Compare with the base branch
        env:
          TRAILERS: >-
            ${{ (github.event.pull_request.head.repo.full_name == github.repository
            || steps.trailers.outputs.approved == 'true') && 'honoured' || 'waiting' }}
        run: |
          trailers=$TRAILERS
          work=$RUNNER_TEMP report=$RUNNER_TEMP/paceline-report base="origin/$GITHUB_BASE_REF"
          trap '[ ! -f "$report/result.md" ] || cat "$report/result.md" >> "$GITHUB_STEP_SUMMARY"' EXIT
          # This job has its own cache, so that no other job can run what this change built.
          export PACELINE_CACHE="$work/cache" PIP_NO_CACHE_DIR=1
          # Ignore Paceline-Accept trailers unless the change is from this repository or was approved.
          set -- --no-trailers
          [ "$trailers" != honoured ] || set --
          paceline compare "$base" HEAD --explain "$@" \
            --json "$report/result.json" --markdown "$report/result.md" \
            --junit "$report/junit.xml" --html "$report/paceline.html"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: paceline-report
          path: ${{ runner.temp }}/paceline-report
          if-no-files-found: ignore
          overwrite: true

  # Make this job the required check. GitHub counts a skipped job as passed, so requiring `gate`
  # itself would let a pull request through when an earlier job had failed.
  paceline:
    needs: [tests, gate]
    if: always()
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions: {}
    steps:
      - name: Give the verdict
        env:
          TESTS: ${{ needs.tests.result }}
          DOCS_ONLY: ${{ needs.tests.outputs.docs-only }}
          GATE: ${{ needs.gate.result }}
        run: |
          echo "tests: $TESTS; only documentation changed: ${DOCS_ONLY:-false}; gate: $GATE"
          [ "$TESTS" = success ] && { [ "$DOCS_ONLY" = true ] || [ "$GATE" = success ]; }
