# Posts the result of the workflow "Paceline" as a comment on the pull request.
#
# GitHub runs the default branch's copy of this file, with write access, so nothing here may run
# the pull request's code. The result is only read as data.
name: Paceline comment

on:
  workflow_run:
    workflows: [Paceline]
    types: [completed]

permissions:
  actions: read
  contents: read
  pull-requests: write

concurrency:
  group: >-
    paceline-comment-${{ github.event.workflow_run.head_repository.id
    }}-${{ github.event.workflow_run.head_branch }}

jobs:
  comment:
    if: >-
      github.event.workflow_run.event == 'pull_request'
      && contains(fromJSON('["success", "failure"]'), github.event.workflow_run.conclusion)
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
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
      # With `pattern`, a missing report is not an error. There is none if nothing was measured.
      - uses: actions/download-artifact@v8
        with:
          pattern: paceline-report
          merge-multiple: true
          path: ${{ runner.temp }}/paceline-report
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - name: Post the result
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          result=$RUNNER_TEMP/paceline-report/result.json
          [ ! -f "$result" ] || paceline report "$result" --post
