# Every night, this measures the new commits and pushes the results to a branch of their own. It
# then tells the author of any slowdown, and builds the dashboard.
name: Paceline nightly

on:
  schedule:
    - cron: "17 2 * * 1-6"
    - cron: "17 2 * * 0" # Sundays add the weekly benchmarks. PACELINE_TIER below repeats this time.
  workflow_dispatch:
    inputs:
      tier:
        description: Which benchmarks to measure
        type: choice
        options: [nightly, weekly]

permissions: {}

concurrency:
  group: paceline-nightly
  cancel-in-progress: false

jobs:
  nightly:
    if: "${{ github.ref == 'refs/heads/main' }}"
    runs-on: "${{ vars.PACELINE_RUNNER || 'ubuntu-latest' }}"
    timeout-minutes: 360
    permissions:
      contents: write # to push the results, and to comment on commits
      issues: write
      pull-requests: write
      statuses: write
    outputs:
      site: ${{ steps.site.outcome }}
    steps:
      # This gives git the token for pushing, without putting it into an environment variable.
      # Pushes that are made with it start no other workflow.
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          submodules: recursive
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install Paceline
        run: |
          work=$RUNNER_TEMP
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
      - name: Measure, store, detect, bisect and notify
        env:
          GITHUB_TOKEN: ${{ github.token }} # Paceline hides it from the measured code
          PACELINE_TIER: ${{ inputs.tier || (github.event.schedule == '17 2 * * 0' && 'weekly') || 'nightly' }}
        run: |
          site=$RUNNER_TEMP/paceline-site tier=$PACELINE_TIER
          set -- --tier "$tier" --site "$site"
          [ "$tier" = nightly ] || set -- "$@" --budget 4h
          paceline nightly "$@" || {
            status=$?
            # Try again to push any results that are still waiting, or they are lost with this checkout.
            paceline store sync || true
            exit "$status"
          }
      # Publish the dashboard even after a failure, such as a comment that could not be posted.
      - name: Look for the dashboard
        id: built
        if: ${{ !cancelled() }}
        run: test -f "$RUNNER_TEMP/paceline-site/index.html"
      - uses: actions/upload-pages-artifact@v5
        id: site
        if: ${{ !cancelled() && steps.built.outcome == 'success' }}
        with:
          path: ${{ runner.temp }}/paceline-site

  # This replaces whatever the repository's Pages site holds.
  publish:
    needs: nightly
    if: ${{ !cancelled() && needs.nightly.outputs.site == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - uses: actions/deploy-pages@v5
        id: deployment
