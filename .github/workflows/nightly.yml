# Tests every cell of the matrix on its GPU runner, and ends in one report and one answer.
# docs/ci.md says how to call it from another repository.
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
        description: Options of `gfxgate gate`, such as --waive gfx1153
        type: string
  workflow_call:
    inputs:
      filters:
        type: string
      gate-options:
        type: string
      gfxgate-repository:
        description: Where gfxgate itself is, as owner/name
        type: string
        required: true
      gfxgate-ref:
        type: string
      container-image:
        type: string
      container-options:
        description: More options for the Linux container, such as the host's render group
        type: string

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: read
      actions: read # To fetch the last night's artifacts.
    outputs:
      jobs: ${{ steps.plan.outputs.jobs }}
      previous: ${{ steps.previous.outputs.run }}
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
          repository: ${{ inputs.gfxgate-repository || github.repository }}
          ref: ${{ inputs.gfxgate-ref }}
          path: .tool
          persist-credentials: false
      - &python
        uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.12"
      - &install
        run: pip install ./.tool

      - name: Find the last night that left durations
        id: previous
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          mkdir -p plan/durations
          for run in $(gh run list --workflow "$GITHUB_WORKFLOW" --branch "$GITHUB_REF_NAME" \
              --event "$GITHUB_EVENT_NAME" --status completed --limit 5 \
              --json databaseId --jq '.[].databaseId'); do
            if gh run download "$run" --name gfxgate-durations --dir plan/durations; then
              echo "run=$run" >> "$GITHUB_OUTPUT"
              break
            fi
          done
      - name: Make the matrix
        id: plan
        env:
          FILTERS: ${{ inputs.filters }}
        run: |
          xargs gfxgate matrix --pin <<< "$FILTERS" > plan/matrix.json
          echo "jobs=$(cat plan/matrix.json)" >> "$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: gfxgate-plan
          path: plan
          overwrite: true

  test:
    needs: plan
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.jobs) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 360
    container:
      # No image means no container: for Windows, and for the families without an AMD GPU.
      image: ${{ matrix.os == 'linux' && startsWith(matrix.family, 'gfx') && (inputs.container-image || 'buildpack-deps:24.04') || '' }} # zizmor: ignore[unpinned-images] The caller may pin one.
      options: --device /dev/kfd --device /dev/dri --group-add video --shm-size 10g ${{ inputs.container-options }}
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
      - name: Test
        env:
          SESSION: ${{ matrix.session }}
          OPTIONS: ${{ matrix.options }}
        # exec, so that a cancellation reaches gfxgate and it can write its reports.
        run: |
          mkdir -p plan/durations
          mapfile -t options < <(xargs printf '%s\n' <<< "$OPTIONS")
          exec nox -f .tool/noxfile.py -s "$SESSION" -- "${options[@]}" \
            --durations plan/durations --time-limit 340m --out run
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: always()
        with:
          name: gfxgate-run-${{ matrix.name }}-attempt${{ github.run_attempt }}
          path: run

  gate:
    needs: [plan, test]
    if: always() && needs.plan.result == 'success'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
      actions: read # To fetch the last night's report.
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
      - name: Fetch the baseline
        if: needs.plan.outputs.previous
        continue-on-error: true
        env:
          GH_TOKEN: ${{ github.token }}
          PREVIOUS: ${{ needs.plan.outputs.previous }}
        run: gh run download "$PREVIOUS" --name gfxgate-report --dir baseline
      - name: Report
        run: |
          mkdir -p runs report/durations
          common=(runs --expect plan/matrix.json)
          if [ -f baseline/report.json ]; then common+=(--baseline baseline); fi
          printf '%s\n' "${common[@]}" > common.txt
          gfxgate report "${common[@]}" --out report
          # A cell that did not run tonight keeps its older durations.
          cp -r report/durations plan/
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: gfxgate-report
          path: report
          overwrite: true
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: gfxgate-durations
          path: plan/durations
          overwrite: true
      - name: Gate
        env:
          OPTIONS: ${{ inputs.gate-options }}
        run: xargs gfxgate gate <<< "$(cat common.txt) $OPTIONS"
