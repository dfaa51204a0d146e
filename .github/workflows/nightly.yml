# Tests every cell of the matrix on its GPU runner, and ends in one report and one answer.
# docs/ci.md says how to call it from another repository. A scheduled run has no inputs, so each
# setting falls back on a repository variable. tests/ci/test_workflow.py executes these steps.
name: Nightly

on:
  schedule:
    - cron: "17 9 * * *"
  workflow_dispatch:
    inputs:
      filters:
        description: Options of `gfxgate matrix`, such as --torch nightly --family gfx110X
        type: string
      gate-options:
        description: Options of `gfxgate report` and `gate`, such as --waive gfx1153 or --accept-drop
        type: string
      pull-request:
        description: Open a pull request with the proposed rule changes
        type: boolean
        default: false
  workflow_call:
    inputs:
      filters:
        type: string
      gate-options:
        type: string
      gfxgate-repository:
        description: Where gfxgate itself is, as owner/name (where this workflow is)
        type: string
      gfxgate-ref:
        type: string
      container-image:
        type: string
      container-options:
        description: More options for the Linux container, such as the host's render group
        type: string
      gpu-isolation:
        description: The container options that keep a job to its own GPUs on a shared host
        type: string
      history-artifact:
        description: The artifact that carries the history file (gfxgate-history)
        type: string
      page-artifact:
        description: The artifact that carries the site (gfxgate-page)
        type: string
      wheels-artifact:
        description: An artifact of this run that is unpacked into wheels/, for --wheel in `filters`
        type: string
      rules:
        description: The folder that rule changes are proposed for (skips)
        type: string
      pull-request:
        type: boolean
        default: false
    secrets:
      GFXGATE_PULL_REQUEST_TOKEN:
        description: May push a branch and open a pull request. Only `pull-request` needs it.

permissions:
  contents: read

# Two runs that carry one history would each upload it without the other's night.
concurrency:
  group: gfxgate-${{ github.ref }}-${{ inputs.history-artifact || vars.GFXGATE_HISTORY_ARTIFACT || 'gfxgate-history' }}
  cancel-in-progress: false

env:
  HISTORY_ARTIFACT: ${{ inputs.history-artifact || vars.GFXGATE_HISTORY_ARTIFACT || 'gfxgate-history' }}

defaults:
  run:
    shell: bash

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: read
      actions: read # To fetch the history.
    outputs:
      jobs: ${{ steps.plan.outputs.jobs }}
    steps:
      - &settings
        name: Check out the caller, for its gfxgate.toml and its rules
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - &gfxgate
        name: Check out gfxgate
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ inputs.gfxgate-repository || job.workflow_repository }}
          ref: ${{ inputs.gfxgate-ref || inputs.gfxgate-repository == '' && job.workflow_sha || '' }}
          path: .tool
          persist-credentials: false
      - &python
        uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.12"
      - &install
        run: pip install ./.tool

      - &history
        name: Fetch the history
        id: history
        continue-on-error: true # The night still runs, and the gate job fails at its end.
        env:
          GH_TOKEN: ${{ github.token }}
        run: gfxgate history fetch --artifact "$HISTORY_ARTIFACT" --history history.sqlite
      - name: Make the matrix
        id: plan
        env:
          FILTERS: ${{ inputs.filters || vars.GFXGATE_FILTERS }}
          TRIAL_DAY: ${{ github.event_name == 'schedule' && (vars.GFXGATE_TRIAL_DAY || 'Saturday') }}
        run: |
          # A test that a rule skips must run at times, or the rule could never be found stale.
          if [ "$(LC_ALL=C date -u +%A)" = "$TRIAL_DAY" ]; then FILTERS+=" --trial"; fi
          mkdir plan
          xargs gfxgate matrix --pin --history history.sqlite --durations plan/durations \
            <<< "$FILTERS" > plan/matrix.json
          echo "jobs=$(cat plan/matrix.json)" >> "$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: gfxgate-plan
          path: plan
          overwrite: true

  test:
    needs: plan
    if: fromJSON(needs.plan.outputs.jobs).include[0] # --new-builds-only may leave none.
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.jobs) }}
    # timeout-minutes does not count the wait for a runner. watchdog.yml ends that.
    runs-on: ${{ matrix.runner }}
    continue-on-error: ${{ matrix.kind == 'trial' }} # Its tests are known to fail.
    timeout-minutes: 360
    container:
      # No image means no container: for Windows, and for the jobs without an AMD GPU.
      image: ${{ matrix.os == 'linux' && startsWith(matrix.family, 'gfx') && matrix.suite != 'inspect' && (inputs.container-image || vars.GFXGATE_CONTAINER_IMAGE || 'buildpack-deps:24.04') || '' }} # zizmor: ignore[unpinned-images] The caller may pin one.
      # These devices are every GPU of the host. AMD's runners, whose labels end in -rocm, name the
      # job's own in a file of variables. Docker refuses to start where that file does not exist.
      options: >-
        --device /dev/kfd --device /dev/dri --group-add video --shm-size 10g
        --env ROCR_VISIBLE_DEVICES
        ${{ inputs.gpu-isolation || vars.GFXGATE_GPU_ISOLATION || endsWith(matrix.runner, '-rocm')
        && '--env-file /etc/podinfo/gha-gpu-isolation-settings --group-add 992 --group-add 110' || '' }}
        ${{ inputs.container-options || vars.GFXGATE_CONTAINER_OPTIONS }}
    steps:
      - *settings
      - *gfxgate
      - *python
      - *install
      - &fetch-plan
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: gfxgate-plan
          path: plan
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        if: inputs.wheels-artifact
        with:
          name: ${{ inputs.wheels-artifact }}
          path: wheels
      - name: Test
        env:
          SESSION: ${{ matrix.session }}
          OPTIONS: ${{ matrix.options }}
        run: |
          mapfile -t options < <(xargs printf '%s\n' <<< "$OPTIONS")
          echo $$ > "$RUNNER_TEMP/gfxgate.pid"
          exec nox -f .tool/noxfile.py -s "$SESSION" -- "${options[@]}" --time-limit 340m --out run
      # In a container job, a cancellation signals `docker exec` and not the process inside.
      - name: Stop gfxgate, and let it write its reports
        if: cancelled() && matrix.os == 'linux'
        run: |
          if pid=$(cat "$RUNNER_TEMP/gfxgate.pid") && kill "$pid"; then
            timeout 120 tail --pid "$pid" -f /dev/null
          fi
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: always()
        with:
          name: gfxgate-${{ matrix.kind }}-${{ matrix.name }}-attempt${{ github.run_attempt }}
          path: run

  gate:
    needs: [plan, test]
    if: always() && needs.plan.result == 'success' && needs.test.result != 'skipped'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
      actions: read # To fetch the history.
    env:
      OPTIONS: ${{ inputs.gate-options || vars.GFXGATE_GATE_OPTIONS }}
      PAGE_ARTIFACT: ${{ inputs.page-artifact || 'gfxgate-page' }}
      RULES: ${{ inputs.rules || vars.GFXGATE_RULES || 'skips' }}
    steps:
      - *settings
      - *gfxgate
      - *python
      - *install
      - *fetch-plan
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: gfxgate-run-*
          path: runs
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: gfxgate-trial-*
          path: trials
      - *history # Again, since another run may have added to it meanwhile.

      - name: Report
        run: |
          mkdir -p runs
          xargs gfxgate report runs --expect plan/matrix.json --history history.sqlite \
            --out report <<< "$OPTIONS"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: gfxgate-report
          path: report
          overwrite: true
      - name: Gate
        if: always()
        run: xargs gfxgate gate runs --expect plan/matrix.json --history history.sqlite <<< "$OPTIONS"
      - name: Say that the history is missing
        if: always() && steps.history.outcome != 'success'
        run: |
          echo "::error::The history could not be fetched. This night was compared with no other," \
            "and was not added. The stored history is untouched: run this job again."
          exit 1

      - name: Add the night to the history
        id: add
        if: always() && steps.history.outcome == 'success'
        env:
          DAYS: ${{ vars.GFXGATE_HISTORY_DAYS || 180 }}
        run: |
          # Status 4 means that some folders could not be read. The gate has refused those.
          mkdir -p trials report
          gfxgate history add runs trials report --history history.sqlite || [ $? = 4 ]
          gfxgate history prune --older-than "$DAYS" --history history.sqlite
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: &added always() && steps.add.outcome == 'success'
        with:
          name: ${{ env.HISTORY_ARTIFACT }}
          path: history.sqlite
          overwrite: true
      # Without the last site, older nights link to their jobs in place of their reports.
      - uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        if: *added
        with:
          path: page
          key: &site ${{ env.PAGE_ARTIFACT }}/${{ github.run_id }}/${{ github.run_attempt }}
          restore-keys: ${{ env.PAGE_ARTIFACT }}/
      - name: Write the site
        id: site
        if: *added
        env:
          MEGABYTES: ${{ vars.GFXGATE_PAGE_MEGABYTES || 500 }}
        run: |
          # The site must allow the same drop as the gate.
          drop=$(grep -oE -- '--max-drop[ =]+[0-9.]+' <<< "$OPTIONS" || true)
          xargs gfxgate history page --history history.sqlite --out page --report report \
            --max-size "$MEGABYTES" <<< "$drop"
      - uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        if: &written always() && steps.site.outcome == 'success'
        with:
          path: page
          key: *site
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: *written
        with:
          name: ${{ env.PAGE_ARTIFACT }}
          path: page
          overwrite: true

      - name: Propose rule changes
        id: rules
        if: *added
        run: |
          mkdir -p "$RULES"
          common=(--history history.sqlite --no-default-skips)
          gfxgate skips audit "${common[@]}" --skips "$RULES" --write
          gfxgate skips suggest "${common[@]}" --write "$RULES"
          git add --all -- "$RULES"
          git diff --cached > rules.patch
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: always() && steps.rules.outcome == 'success'
        with:
          name: gfxgate-rules-patch
          path: rules.patch
          overwrite: true
      - name: Open a pull request
        if: >-
          always() && steps.rules.outcome == 'success'
          && (inputs.pull-request || vars.GFXGATE_PULL_REQUEST == 'true')
        env:
          GH_TOKEN: ${{ secrets.GFXGATE_PULL_REQUEST_TOKEN }} # zizmor: ignore[secrets-outside-env] The caller passes it.
          BRANCH: gfxgate/rules
        run: |
          [ -s rules.patch ] || exit 0
          git -c user.name=gfxgate -c user.email=gfxgate@example.invalid \
            commit --message "Update the rules from the test history"
          gh auth setup-git
          git push --force origin "HEAD:refs/heads/$BRANCH"
          if [ -z "$(gh pr list --head "$BRANCH")" ]; then
            gh pr create --head "$BRANCH" --base "$GITHUB_REF_NAME" \
              --title "Update the rules from the test history" \
              --body "Proposed by \`gfxgate skips audit\` and \`suggest\`. A new rule hides a failure: review each."
          fi
